package account

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	attemptLifetime = 15 * time.Minute
	// maxAttempts is for each person and MCP. One more ends the oldest.
	maxAttempts = 4
	// attemptsPerMinute bounds what one person can make the gateway ask of providers.
	attemptsPerMinute = 30
)

// Browser is a person in one session of one browser.
type Browser struct {
	Who auth.Principal
	// Session is a secret that no other browser has.
	Session string
}

// signIns are one person's attempts at one MCP that have not come back, oldest first.
type signIns struct {
	Attempts []attempt `json:"attempts"`
}

type attempt struct {
	// Ticket is the hash of its state with the browser's session, so that neither is of use without the other.
	Ticket    string          `json:"ticket"`
	Expires   time.Time       `json:"expires"`
	Encrypted encryption.Text `json:"encrypted"`
	// Overtaken is set once another has come back, which shows that the provider knows the gateway's registration.
	Overtaken bool `json:"overtaken,omitzero"`
}

// begun is what an attempt holds encrypted.
type begun struct {
	Destination string               `json:"destination"`
	Attempt     *oauthclient.Attempt `json:"attempt"`
}

// Expiry implements records.Expiring.
func (s signIns) Expiry() time.Time {
	if len(s.Attempts) == 0 {
		return time.Now()
	}
	return s.Attempts[len(s.Attempts)-1].Expires
}

func (b Browser) ticket(state string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(b.Session+" "+state)))
}

// MCPOf returns the MCP that a provider's answer claims to be about.
func MCPOf(answer url.Values) string {
	mcp, _, _ := strings.Cut(answer.Get("state"), ".")
	return mcp
}

// Begin starts a sign-in, and returns the provider's address to send the browser to.
func (s *Service) Begin(ctx context.Context, browser Browser, snapshot *live.Snapshot, mcp string) (string, error) {
	id := ID{browser.Who.User, mcp}
	if err := s.Keys.Usable(); err != nil {
		return "", err
	}
	if spent, err := s.DB.Admit(ctx, store.Quota{Key: "account-sign-in/" + id.User, Limit: attemptsPerMinute, Per: time.Minute}); err != nil {
		return "", err
	} else if spent != nil {
		return "", fmt.Errorf("You have begun %d sign-ins in a minute, which is the limit: try again in %s", attemptsPerMinute, spent.RetryAfter.Round(time.Second))
	}
	launch, err := s.anonymously(snapshot.Catalog, mcp)
	if err != nil {
		return "", err
	}
	earlier, _ := s.signIns.Get(ctx, id.key()) // Without them, the registration is taken to be good.
	request := oauthclient.SignIn{
		RedirectURI: s.Origin() + CallbackPath, State: mcp + "." + rand.Text(), Scopes: s.grantOf(snapshot, id).StepUp(),
		Afresh: slices.ContainsFunc(earlier.Attempts, func(a attempt) bool { return !a.Overtaken }),
	}
	if strings.HasPrefix(s.Origin(), "https://") {
		request.MetadataURL = s.Origin() + MetadataPath
	}
	started, err := s.server(snapshot.Catalog, mcp, launch).Begin(ctx, request)
	if err != nil {
		return "", s.signInFailed(id, err)
	}
	next := attempt{Ticket: browser.ticket(request.State), Expires: time.Now().Add(attemptLifetime)}
	if next.Encrypted, err = encrypt(s.Keys, &begun{destination(launch.Launch), started}, aad("sign-in", id, snapshot.AccountTerms[mcp])); err != nil {
		return "", err
	}
	_, err = s.signIns.Upsert(ctx, id.key(), func(open *signIns, _ bool) error {
		open.Attempts = append(open.Attempts[max(0, len(open.Attempts)-maxAttempts+1):], next)
		return nil
	})
	return started.URL, err
}

// grantOf is nil unless a person has signed in under the present terms.
func (s *Service) grantOf(snapshot *live.Snapshot, id ID) *oauthclient.Grant {
	r, _ := s.accounts.Lookup(id.key())
	held, err := r.decrypt(s.Keys)
	if err != nil || r.Terms != snapshot.AccountTerms[id.MCP] {
		return nil
	}
	return held.Grant
}

// ErrNotBegun refuses a provider's answer that no sign-in of this browser session waits for.
var ErrNotBegun = errors.New("This sign-in was not begun in this browser as the person who is signed in here now, or it has been used, or it is over 15 minutes old")

var errChanged = errors.New("The server's configuration or the gateway's key changed while you were signing in")

// Finish takes the provider's answer, once, and connects the account.
func (s *Service) Finish(ctx context.Context, browser Browser, snapshot *live.Snapshot, answer url.Values) error {
	id, ticket := ID{browser.Who.User, MCPOf(answer)}, browser.ticket(answer.Get("state"))
	var taken attempt
	_, err := s.signIns.Update(ctx, id.key(), func(open *signIns) error {
		at := slices.IndexFunc(open.Attempts, func(a attempt) bool { return a.Ticket == ticket && time.Now().Before(a.Expires) })
		if at < 0 {
			return records.ErrNotFound
		}
		taken = open.Attempts[at]
		open.Attempts = slices.Delete(open.Attempts, at, at+1)
		for i := range open.Attempts {
			open.Attempts[i].Overtaken = true
		}
		return nil
	})
	if errors.Is(err, records.ErrNotFound) {
		return ErrNotBegun
	} else if err != nil {
		return err
	}
	started, err := decrypt[begun](s.Keys, taken.Encrypted, aad("sign-in", id, snapshot.AccountTerms[id.MCP]))
	if err != nil {
		return errChanged
	}
	launch, err := s.anonymously(snapshot.Catalog, id.MCP)
	if err != nil {
		return err
	} else if destination(launch.Launch) != started.Destination {
		return errChanged
	}
	// A code works once, so a browser that leaves must not lose its tokens.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	grant, err := s.server(snapshot.Catalog, id.MCP, launch).Finish(ctx, started.Attempt, answer)
	if err != nil {
		return s.signInFailed(id, err)
	}
	err = s.connect(ctx, browser.Who, snapshot, id, launch, "a sign-in", func(r *record, held *secrets) error {
		held.Grant, r.SignIn = grant, r.Generation
		return nil
	})
	if err != nil && !grant.SameClient(s.grantOf(snapshot, id)) {
		_ = s.revoke(ctx, id.MCP, snapshot.AccountTerms[id.MCP], grant) // The person is told of the first failure.
	}
	return err
}

// signInFailed tells the operator too, who is often the one to mend it.
func (s *Service) signInFailed(id ID, err error) error {
	s.Observer.Warn("account.sign_in_failed", slog.String("user", id.User), slog.String("mcp", id.MCP), slog.Any("error", fault.From(err, fault.UpstreamUnavailable).Disclosed()))
	return err
}

// MetadataDocument describes the gateway to providers, as a client.
func (s *Service) MetadataDocument() []byte {
	return oauthclient.MetadataDocument(s.Origin()+MetadataPath, s.Origin()+CallbackPath)
}

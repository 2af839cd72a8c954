package enrol

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"
	"time"
	"unicode"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// codeLetters has no vowels, so that a code spells no word and reads aloud without doubt.
	codeLetters = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength  = 8
	codeLife    = 10 * time.Minute

	// These bound what starts within the life of one code: enrolments, in all and from one address, and one user's
	// wrong guesses.
	maxRequests, maxRequestsPerAddress = 2000, 200
	maxGuesses                         = 10

	pollInterval = time.Second
)

// joinRequest is a device that waits for approval. Its key is the hash of the code that it shows.
type joinRequest struct {
	Profile   edgeproto.Profile `json:"profile"`
	PublicKey ed25519.PublicKey `json:"public_key"`
	Address   string            `json:"address"`
	// DeviceCode is the secret with which the device polls and enrols.
	DeviceCode hashedToken `json:"device_code"`
	Denied     bool        `json:"denied,omitzero"`
	Approval   *approval   `json:"approval,omitzero"`
}

func (r joinRequest) Expiry() time.Time { return r.DeviceCode.Expires }

// describe returns what an approver sees.
func (r joinRequest) describe() adminapi.Enrolment {
	return adminapi.Enrolment{
		Name: r.Profile.Name, Description: r.Profile.Description, Tags: r.Profile.Tags, Platform: r.Profile.Platform,
		Address: r.Address, Fingerprint: edgeproto.Fingerprint(r.PublicKey),
	}
}

type guesses struct {
	Count int       `json:"count"`
	Until time.Time `json:"until"`
}

func (g guesses) Expiry() time.Time { return g.Until }

func newUserCode() string {
	code := make([]byte, codeLength)
	for i := range code {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(codeLetters)))) // The system's source never fails.
		code[i] = codeLetters[n.Int64()]
	}
	return string(code[:codeLength/2]) + "-" + string(code[codeLength/2:])
}

// codeKey forgives letter case, spaces and the dash.
func codeKey(code string) string {
	return hashOf(strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, code))
}

// Authorize takes a request to join, and returns its codes. The caller adds the VerificationURL.
func (s *Service) Authorize(ctx context.Context, request edgeproto.AuthorizeRequest, from Sender) (none edgeproto.Authorization, _ error) {
	id, err := s.nonces.verify(request.Proof, edgeproto.PathAuthorize)
	if err != nil {
		return none, err
	}
	if err := request.Profile.Validate(); err != nil {
		return none, edgeproto.Refuse(edgeproto.ReasonBadRequest, "%v", err)
	}
	if err := s.checkNeverRevoked(ctx, id); err != nil {
		return none, err
	}
	full, err := s.options.DB.Admit(ctx,
		store.Quota{Key: "device_applicants", Limit: maxRequests, Per: codeLife},
		store.Quota{Key: "device_applicants/" + peer.Network(from.Address).String(), Limit: maxRequestsPerAddress, Per: codeLife})
	if err != nil {
		return none, err
	}
	if full != nil {
		advice := "use a join token"
		if from.Claimed.IsValid() {
			advice += ". If all come through one proxy, an operator can name it in trusted_proxies"
		}
		return none, &edgeproto.Refusal{Reason: edgeproto.ReasonBusy, RetryAfter: edgeproto.ToMillis(full.RetryAfter), Message: fmt.Sprintf(
			"too many devices have asked to join (the limit is %d, and %d from one address): try again in %s, or %s",
			maxRequests, maxRequestsPerAddress, full.RetryAfter.Round(time.Second), advice)}
	}
	if taken := s.Named(request.Profile.Name); taken != nil && taken.ID != id {
		return none, errNameTaken(request.Profile.Name)
	}
	answer := edgeproto.Authorization{ExpiresIn: edgeproto.ToMillis(codeLife), Interval: edgeproto.ToMillis(pollInterval)}
	err = records.Retry(ctx, func() error {
		answer.UserCode = newUserCode()
		answer.DeviceCode = answer.UserCode + "." + rand.Text()
		return s.requests.Create(ctx, codeKey(answer.UserCode), joinRequest{
			Profile: request.Profile, PublicKey: request.Proof.PublicKey, Address: from.String(),
			DeviceCode: hashedToken{hashOf(answer.DeviceCode), time.Now().Add(codeLife)},
		})
	})
	return answer, err
}

func errNameTaken(name string) *edgeproto.Refusal {
	return edgeproto.Refuse(edgeproto.ReasonNameConflict, "there is already a device named %q: choose another name, or revoke that one.", name)
}

// requestWith returns the request that has a device code, unless it was turned away.
func (s *Service) requestWith(ctx context.Context, deviceCode string) (records.Row[joinRequest], error) {
	userCode, _, _ := strings.Cut(deviceCode, ".")
	row, err := s.requests.Row(ctx, codeKey(userCode))
	switch {
	case err != nil && !errors.Is(err, records.ErrNotFound):
		return row, err
	case !row.Value.DeviceCode.matches(deviceCode):
		return row, edgeproto.Refuse(edgeproto.ReasonExpired, "the code has expired: run `fentaris edge join` again")
	case row.Value.Denied:
		return row, edgeproto.Refuse(edgeproto.ReasonDenied, "the request to join was denied")
	}
	return row, nil
}

// Poll tells a device whether its request has been approved.
func (s *Service) Poll(ctx context.Context, request edgeproto.PollRequest) (edgeproto.PollResult, error) {
	row, err := s.requestWith(ctx, request.DeviceCode)
	return edgeproto.PollResult{Approved: row.Value.Approval != nil}, err
}

var errNoSuchCode = errors.New("no device is waiting with that code: check it, or run `fentaris edge join` again for a new one")

// Pending returns the device that waits with a code. It, Approve and Deny count a wrong code against the caller.
func (s *Service) Pending(ctx context.Context, who auth.Principal, code string) (adminapi.Enrolment, error) {
	return s.decide(ctx, who, code, nil)
}

// Approve lets the device that waits with a code enrol.
func (s *Service) Approve(ctx context.Context, who auth.Principal, code string, grant Grant) (adminapi.Enrolment, error) {
	approved, err := s.newApproval(who, grant)
	if err != nil {
		return adminapi.Enrolment{}, err
	}
	found, err := s.decide(ctx, who, code, func(r *joinRequest) error {
		if taken := s.Named(r.Profile.Name); taken != nil && taken.ID != edgeproto.DeviceID(r.PublicKey) {
			return fault.New(fault.NameConflict, "%s", errNameTaken(r.Profile.Name).Message)
		}
		r.Approval = &approved
		return nil
	})
	if err == nil {
		found.Owner, found.Pools = approved.Grant.Owner, approved.Grant.Pools
		s.options.Audit(who, "device.approve", found.Name, fmt.Sprintf("%s, key %s, from %s", approved.Grant.describe(), found.Fingerprint, found.Address))
	}
	return found, err
}

// Deny turns away the device that waits with a code.
func (s *Service) Deny(ctx context.Context, who auth.Principal, code string) (adminapi.Enrolment, error) {
	found, err := s.decide(ctx, who, code, func(r *joinRequest) error {
		r.Denied = true
		return nil
	})
	if err == nil {
		s.options.Audit(who, "device.deny", found.Name, "key "+found.Fingerprint)
	}
	return found, err
}

// Join is how far the request with a code has come.
type Join struct {
	// Found is false once the device has joined, or the code has expired.
	Found, Denied bool
	ApprovedBy    string
	Expires       time.Time
}

// Progress counts no guess, so it is only for a code that Pending has taken.
func (s *Service) Progress(ctx context.Context, code string) (Join, error) {
	request, err := s.requests.Get(ctx, codeKey(code))
	if errors.Is(err, records.ErrNotFound) {
		return Join{}, nil
	}
	join := Join{Found: true, Denied: request.Denied, Expires: request.Expiry()}
	if request.Approval != nil {
		join.ApprovedBy = request.Approval.By
	}
	return join, err
}

// decide finds an undecided request and applies the decision, if there is one. Each attempt is charged first and
// refunded if the code is right, so that guesses made at the same time are bounded too.
func (s *Service) decide(ctx context.Context, who auth.Principal, code string, decision func(*joinRequest) error) (adminapi.Enrolment, error) {
	_, err := s.guesses.Upsert(ctx, who.User, func(g *guesses, found bool) error {
		if !found {
			g.Until = time.Now().Add(codeLife)
		}
		g.Count++
		if g.Count > maxGuesses {
			wait := time.Until(g.Until)
			return fault.New(fault.RateLimited, "%d codes were wrong, which is the limit: try again in %s.", maxGuesses, wait.Round(time.Second)).
				With(fault.Details{RetryAfterMs: wait.Milliseconds()})
		}
		return nil
	})
	if err != nil {
		return adminapi.Enrolment{}, err
	}
	row, err := s.requests.Row(ctx, codeKey(code))
	if errors.Is(err, records.ErrNotFound) || row.Value.Denied || row.Value.Approval != nil {
		return adminapi.Enrolment{}, errNoSuchCode
	}
	_, _ = s.guesses.Update(ctx, who.User, func(g *guesses) error { // At worst a right code counts as wrong.
		g.Count = max(g.Count-1, 0)
		return nil
	})
	if err == nil && decision != nil {
		if err = decision(&row.Value); err == nil {
			err = s.options.DB.Commit(ctx, s.requests.Putting(row.Key, row.Value).At(row.Revision))
		}
	}
	if errors.Is(err, records.ErrConflict) {
		err = errNoSuchCode
	}
	if err != nil {
		return adminapi.Enrolment{}, err
	}
	return row.Value.describe(), nil
}

// Sender is where a request came from. What an untrusted proxy claims is shown to the approver, and not believed.
type Sender struct{ Address, Claimed netip.Addr }

func (s Sender) String() string {
	if !s.Claimed.IsValid() || s.Claimed == s.Address {
		return s.Address.String()
	}
	return fmt.Sprintf("%s (says it forwards for %s)", s.Address, s.Claimed)
}

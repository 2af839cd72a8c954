package signin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/sealed"
)

const (
	// justSignedIn is how long a provider's sign-in vouches for the first client that it lets in.
	justSignedIn = 2 * time.Minute
	// leaseLength outlasts the requests to a provider, and turnWait is how long one waits for another's to end.
	leaseLength = 40 * time.Second
	turnWait    = 15 * time.Second
	turnPoll    = 25 * time.Millisecond
)

// Ticket finds and opens a provider session. The browser's cookie and each of its clients' refresh tokens yield it;
// the store alone does not.
type Ticket string

func ticketOf(cookie string) Ticket { return Ticket(hash("ticket", cookie)) }

// ID names the provider session, and gives nothing away.
func (t Ticket) ID() string {
	if t == "" {
		return ""
	}
	return hash("id", string(t))[:24]
}

// providerSession is one sign-in at a provider, shared by a browser and the clients that it has let in. Providers
// rotate their refresh tokens too, so there is one copy, and one gateway at a time uses it.
type providerSession struct {
	// ClientID is the client that the refresh token was given to. Not every provider gives one.
	ClientID     string      `json:"client_id"`
	RefreshToken sealed.Text `json:"refresh_token,omitempty"`
	// Subject is the provider's name for the person, which no configuration changes.
	Subject string `json:"subject,omitzero"`
	// Session is the hash of the browser's cookie.
	Session   string    `json:"session"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// Used is set once it has let a client in.
	Used bool `json:"used,omitzero"`
	// Confirmations counts the provider's answers. Someone is waiting for one until LeasedUntil.
	Confirmations int64     `json:"confirmations,omitzero"`
	LeasedUntil   time.Time `json:"leased_until,omitzero"`
	RenewedAt     time.Time `json:"renewed_at,omitzero"`
}

// Expiry implements records.Expiring.
func (p providerSession) Expiry() time.Time { return p.ExpiresAt }

func providerKey(user, id string) string { return hash("user", user) + "/" + id }

// keepProviderSession stores nothing on a gateway that issues no tokens.
func (s *Service) keepProviderSession(ctx context.Context, ticket Ticket, browser session, answer *oauth2.Token) error {
	cat := s.Catalog.Current().Catalog
	spec := cat.OIDC[browser.Who.Issuer]
	if cat.OAuthServer == nil || spec == nil {
		return nil
	}
	kept := providerSession{ClientID: spec.ClientID, Subject: idp.SubjectOf(answer), Session: browser.Hash, CreatedAt: time.Now().UTC(), ExpiresAt: browser.ExpiresAt}
	if answer.RefreshToken != "" {
		kept.RefreshToken = sealed.Seal(string(ticket), answer.RefreshToken)
	}
	unused, err := s.unusedProviderSessions(ctx, browser.Who.User)
	if err != nil {
		return err
	}
	return s.DB.Commit(ctx, append(unused, s.providerSessions.Creating(providerKey(browser.Who.User, ticket.ID()), kept))...)
}

// unusedProviderSessions returns the deletion of those that no browser and no client has, which bounds a user's.
func (s *Service) unusedProviderSessions(ctx context.Context, user string) (deletions []records.Write, _ error) {
	prefix := providerKey(user, "")
	all, err := s.providerSessions.List(ctx, prefix) // First: each is written after the session that has it.
	if err != nil {
		return nil, err
	}
	browsers, err := s.sessions.Get(ctx, hash("user", user))
	if err := cmp.Or(err, s.DB.Sync(ctx)); err != nil {
		return nil, err
	}
	ofClients := s.Auth.ByProviderSession(user)
	for _, row := range all {
		ofBrowser := slices.ContainsFunc(browsers.Sessions, func(known session) bool { return known.Hash == row.Value.Session })
		if !ofBrowser && ofClients[row.Key[len(prefix):]] == nil {
			deletions = append(deletions, s.providerSessions.Deleting(row.Key))
		}
	}
	return deletions, nil
}

// ShareWithClient keeps a browser's provider session until then for a client that it lets in, and renews it unless it is new.
func (s *Service) ShareWithClient(r *http.Request, browser Session, until time.Time) error {
	if browser.Ticket == "" {
		return nil
	}
	var vouched bool
	_, err := s.providerSessions.Update(r.Context(), providerKey(browser.Who.User, browser.Ticket.ID()), func(kept *providerSession) error {
		vouched = !kept.Used && time.Since(kept.CreatedAt) < justSignedIn
		if kept.Used = true; until.After(kept.ExpiresAt) {
			kept.ExpiresAt = until.UTC()
		}
		return nil
	})
	if errors.Is(err, records.ErrNotFound) {
		return ErrSignedOut
	}
	if err != nil || vouched && s.Auth.CheckBasis(browser.Who) == nil {
		return err
	}
	return s.RenewAtProvider(r, browser.Who, browser.Ticket)
}

// Unconfirmed reports whether a browser's provider could be asked about its person, and has not been for so long.
func (s *Service) Unconfirmed(ctx context.Context, browser Session, long time.Duration) (bool, error) {
	if browser.Ticket == "" {
		return false, nil
	}
	kept, err := s.providerSessions.Get(ctx, providerKey(browser.Who.User, browser.Ticket.ID()))
	if errors.Is(err, records.ErrNotFound) {
		return false, nil // It began before the gateway issued tokens.
	}
	return kept.RefreshToken != nil && time.Since(cmp.Or(kept.RenewedAt, kept.CreatedAt)) >= long, err
}

var errDismissed = errors.New("the identity provider has ended the session")

// RenewAtProvider asks whether a person who signed in there is still welcome, and stores their groups. If not, it
// ends their browser's session and returns ErrSignedOut. With no refresh token it has no way to ask, and returns nil.
func (s *Service) RenewAtProvider(r *http.Request, basis auth.Principal, ticket Ticket) error {
	key := providerKey(basis.User, ticket.ID())
	kept, leased, err := s.takeTurn(r.Context(), key)
	if errors.Is(err, records.ErrNotFound) {
		return ErrSignedOut
	} else if !leased {
		return err
	}
	// A client that gives up must not abandon a refresh that has spent the provider's token.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), leaseLength)
	defer cancel()
	successor, err := s.askProvider(r.WithContext(ctx), basis, kept, ticket)
	if errors.Is(err, errDismissed) {
		return cmp.Or(s.endSession(ctx, hash("user", basis.User), kept.Session), s.providerSessions.Delete(ctx, key), ErrSignedOut)
	}
	if err != nil {
		s.Observer.Warn("auth.provider_failed", slog.String("issuer", basis.IssuerURL), slog.Any("error", err))
	}
	_, unsaved := s.providerSessions.Update(ctx, key, func(kept *providerSession) error {
		if kept.LeasedUntil = (time.Time{}); successor != "" {
			kept.RefreshToken = sealed.Seal(string(ticket), successor)
		}
		if err == nil {
			kept.Confirmations, kept.RenewedAt = kept.Confirmations+1, time.Now().UTC()
		}
		return nil
	})
	return cmp.Or(err, unsaved)
}

// takeTurn leases a provider session, unless there is nothing to ask with, or another's request is answered meanwhile.
func (s *Service) takeTurn(ctx context.Context, key string) (_ providerSession, leased bool, _ error) {
	row, err := s.providerSessions.Row(ctx, key)
	known, giveUp := row.Value.Confirmations, time.After(turnWait)
	for ; err == nil && row.Value.RefreshToken != nil && row.Value.Confirmations == known; row, err = s.providerSessions.Row(ctx, key) {
		if time.Now().After(row.Value.LeasedUntil) {
			row.Value.LeasedUntil = time.Now().Add(leaseLength)
			if err := s.DB.Commit(ctx, s.providerSessions.Putting(key, row.Value).At(row.Revision)); !errors.Is(err, records.ErrConflict) {
				return row.Value, err == nil, err
			}
		}
		select {
		case <-time.After(turnPoll):
		case <-giveUp:
			return row.Value, false, errProviderDown
		}
	}
	return row.Value, false, err
}

// askProvider returns the provider's next refresh token whenever it gave one, also with an error.
func (s *Service) askProvider(r *http.Request, basis auth.Principal, kept providerSession, ticket Ticket) (successor string, _ error) {
	if spec := s.Catalog.Current().Catalog.OIDC[basis.Issuer]; spec == nil || spec.Issuer != basis.IssuerURL || spec.ClientID != kept.ClientID {
		return "", errDismissed // The token is for no one but the provider and the client that it came from.
	}
	refreshToken, err := kept.RefreshToken.Open(string(ticket))
	if err != nil {
		return "", err
	}
	at, err := s.provider(r.Context(), basis.Issuer)
	if err != nil {
		return "", idp.PutOff("unavailable", "%v", err)
	}
	token, err := at.refresh(r.Context(), refreshToken)
	if err != nil {
		return "", err
	}
	if err = s.Auth.AcceptRenewal(r.Context(), token, idp.SignedIn{Block: basis.Issuer, User: basis.User, Subject: kept.Subject}); idp.Dismisses(err) {
		s.Observer.Warn("auth.refused", slog.String("check", "id_token"), slog.String("user", basis.User), slog.Any("error", err))
		return "", errDismissed
	}
	return token.RefreshToken, err
}

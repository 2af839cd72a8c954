package clients

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// credentials are what a request says of its client.
type credentials struct {
	id string
	// secrets are the readings of the one secret that was sent.
	secrets   []string
	assertion *assertion
}

// Authenticate returns the id of the client that sent a request to the token or revocation endpoint, once it has given
// the proof that it must. The request's form has been parsed.
func (g *Registry) Authenticate(r *http.Request) (id string, err error) {
	client, err := g.authenticate(r)
	if refusal, is := errors.AsType[*Error](err); is && refusal.Code == "invalid_client" {
		err = &Error{http.StatusUnauthorized, refusal.Code, refusal.Description}
	}
	if err != nil {
		return "", err
	}
	return client.ID, nil
}

func (g *Registry) authenticate(r *http.Request) (Client, error) {
	sent, err := g.readCredentials(r)
	if err != nil {
		return Client{}, err
	}
	client, err := g.find(r, sent.id, forToken)
	switch {
	case err != nil:
		return client, err
	case sent.assertion != nil:
		return client, g.checkAssertion(r, client, sent.assertion)
	case client.MustSign:
		return client, invalidClient("This client must prove itself with a client_assertion (private_key_jwt).")
	case client.Kind == Documented && sent.secrets != nil:
		return client, invalidClient("A client with a metadata document has no client_secret. Leave it out.")
	case client.secretName == "" && client.secretHash == nil:
		return client, nil // Some clients have a field for a secret that cannot be left empty.
	case len(sent.secrets) == 0:
		return client, invalidClient("This client must prove itself with its client_secret.")
	case client.Kind == Declared:
		return client, g.checkDeclaredSecret(r, client, sent)
	case !sent.prove(client.secretHash):
		return client, errWrongSecret
	}
	return client, nil
}

var errWrongSecret = invalidClient("The client_secret is wrong.")

func (g *Registry) readCredentials(r *http.Request) (credentials, error) {
	form := r.PostForm
	for _, name := range []string{"client_id", "client_secret", "client_assertion", "client_assertion_type"} {
		if len(slices.Compact(slices.Clone(form[name]))) > 1 {
			return credentials{}, invalidRequest("The request has more than one %s.", name)
		}
	}
	sent := credentials{id: form.Get("client_id")}
	if user, password, basic := r.BasicAuth(); basic {
		id, secret := g.readBasic(user, password, sent.id)
		if sent.id != "" && sent.id != id {
			return sent, invalidRequest("The Authorization header and client_id name different clients.")
		}
		if sent.id = id; secret != "" {
			sent.secrets = []string{secret, formDecoded(secret)}
		}
	}
	if secret := form.Get("client_secret"); secret != "" {
		if sent.secrets != nil && !slices.Contains(sent.secrets, secret) {
			return sent, invalidRequest("The Authorization header and client_secret hold different secrets.")
		}
		sent.secrets = []string{secret}
	}
	switch {
	case form.Get("client_assertion") == "":
		return sent, nil
	case sent.secrets != nil:
		return sent, invalidRequest("The request has both a secret and a client_assertion.")
	case form.Get("client_assertion_type") != assertionType:
		return sent, invalidClient("The client_assertion_type must be %s.", assertionType)
	}
	signed, err := parseAssertion(form.Get("client_assertion"))
	if err != nil {
		return sent, err
	}
	return credentials{id: cmp.Or(sent.id, signed.claims.Subject), assertion: signed}, nil
}

// readBasic undoes the form encoding of the id, which RFC 6749 asks for and many clients leave out.
func (g *Registry) readBasic(user, password, formID string) (id, secret string) {
	if secret, is := strings.CutPrefix(user+":"+password, formID+":"); is && formID != "" {
		return formID, secret // The id may hold a colon.
	}
	if g.server().Clients[user] != nil {
		return user, password
	}
	return formDecoded(user), password
}

func formDecoded(text string) string {
	if decoded, err := url.QueryUnescape(text); err == nil {
		return decoded
	}
	return text
}

func (c credentials) prove(hash []byte) bool {
	matches := 0
	for _, secret := range c.secrets {
		matches |= subtle.ConstantTimeCompare(hashSecret(secret), hash)
	}
	return matches == 1
}

func (g *Registry) checkDeclaredSecret(r *http.Request, client Client, sent credentials) error {
	cat := g.options.Catalog.Current().Catalog
	if _, declared := cat.Secrets[client.secretName]; !declared {
		return errors.New("the configuration changed during the request")
	}
	secret, err := g.options.Secret(cat, client.secretName)
	if err != nil {
		if g.complaints.Allow() {
			g.options.Observer.Warn("oauth.client_secret_unreadable", slog.String("client", client.ID), slog.Any("error", err))
		}
		return fmt.Errorf("reading the secret of the client %q: %w", client.ID, err)
	}
	right := sent.prove(hashSecret(secret))
	switch {
	case right && len(secret) >= unguessableBytes:
		return nil
	case !g.guesses.allow(g.sender(r), client.ID, right):
		return tooMany("wrong secrets for this client from your address", guessEvery)
	case right:
		return nil
	}
	if g.complaints.Allow() {
		g.options.Observer.Warn("oauth.client_secret_wrong", slog.String("client", client.ID), slog.String("from", g.sender(r).String()))
	}
	return errWrongSecret
}

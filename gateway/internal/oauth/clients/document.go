package clients

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	maxDocumentBytes = 16 << 10
	maxAddressBytes  = 512
)

// lastDocument is the record of what a client's document said when a person last let the client in.
type lastDocument struct {
	profile
	ExpiresAt time.Time `json:"expires_at"`
}

func (d lastDocument) Expiry() time.Time { return d.ExpiresAt }

// findDocumented reads a client from its Client ID Metadata Document.
func (g *Registry) findDocumented(r *http.Request, id string, why purpose) (Client, error) {
	if err := checkAddress(id); err != nil {
		return Client{}, invalidClient("The client_id is not the address of a metadata document: %v.", err)
	}
	p, err := g.documents.get(r.Context(), id, g.sender(r), anyAge)
	switch failure, failed := errors.AsType[*Error](err); {
	case !failed:
	case !isPassing(failure):
		g.forgetDocument(r.Context(), id)
	case why == forToken:
		p, err = g.recallDocument(r.Context(), id, failure)
	case failure.Status == http.StatusServiceUnavailable:
		err = invalidClient("%s", failure.Description) // The address may well be a wrong one.
	}
	if err != nil {
		return Client{}, err
	}
	return p.client(id, Documented), nil
}

// recallDocument lets those who have a client keep it while its document cannot be had. No one new is let in on it.
func (g *Registry) recallDocument(ctx context.Context, id string, failure error) (profile, error) {
	if last, known := g.documents.last(id); known {
		return last, nil
	}
	stored, err := g.lastDocuments.Get(ctx, id)
	if errors.Is(err, records.ErrNotFound) {
		err = failure
	}
	return stored.profile, err
}

// forgetDocument keeps a later outage from bringing back a document that was withdrawn.
func (g *Registry) forgetDocument(ctx context.Context, id string) {
	if _, err := g.lastDocuments.Get(ctx, id); err == nil {
		_ = g.lastDocuments.Delete(ctx, id) // The next request that finds the document gone tries again.
	}
}

func (g *Registry) keepDocument(ctx context.Context, id string, until time.Time) error {
	last, known := g.documents.last(id)
	if !known {
		return nil
	}
	_, err := g.lastDocuments.Upsert(ctx, id, func(stored *lastDocument, _ bool) error {
		if stored.profile = last; stored.ExpiresAt.Before(until) {
			stored.ExpiresAt = until.UTC()
		}
		return nil
	})
	return err
}

// checkAddress reports why a document or a key set may not be fetched from an address. A port and a query are taken, as
// in the draft that MCP names: some of ChatGPT's ids have a query.
func checkAddress(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case len(address) > maxAddressBytes:
		return fmt.Errorf("it is longer than %d bytes", maxAddressBytes)
	case err != nil || parsed.Scheme != "https" || len(parsed.Path) < 2:
		return errors.New("it must be an https address with a path")
	}
	return catalog.CheckRedirect(address) // The same spellings are ambiguous in both.
}

func parseDocument(id string, body []byte) (profile, error) {
	m, err := parseMetadata(body)
	if err != nil {
		return profile{}, err
	}
	// One document serves every authorisation server, so it may list redirects that this one cannot use.
	m.RedirectURIs = slices.DeleteFunc(m.RedirectURIs, func(uri string) bool { return catalog.CheckRedirect(uri) != nil })
	methods := m.Methods
	if len(methods) == 0 {
		methods = []string{cmp.Or(m.Method, methodNone)}
	}
	switch {
	case m.ID != id:
		return profile{}, errors.New("its client_id must be exactly its own address")
	case plainName(m.Name) == "":
		return profile{}, errors.New("it has no client_name")
	case len(m.RedirectURIs) == 0:
		return profile{}, errors.New("its redirect_uris hold no address that is https, http on loopback, or of an application's own scheme")
	case isSet(m.Secret) || isSet(m.SecretExpires) || slices.ContainsFunc(methods, usesSecret):
		return profile{}, errors.New("a public document may not hold or rely on a client_secret")
	case m.Method != "" && !slices.Contains(methods, m.Method):
		return profile{}, errors.New("its token_endpoint_auth_method is not among its token_endpoint_auth_methods_supported")
	case !slices.Contains(methods, methodNone) && !slices.Contains(methods, methodJWT):
		return profile{}, errors.New("its token_endpoint_auth_method must be none or private_key_jwt")
	}
	return m.profile()
}

func usesSecret(method string) bool { return strings.HasPrefix(method, "client_secret_") }

package clients

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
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
	if why == forToken && isPassing(err) {
		p, err = g.recallDocument(r.Context(), id, err)
	}
	if unreachable, is := errors.AsType[*Error](err); is && why == forPerson && unreachable.Status == http.StatusServiceUnavailable {
		err = invalidClient("%s", unreachable.Description)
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

// checkAddress reports why a document or a key set may not be fetched from an address.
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
	// One document serves every authorisation server, so it may list redirects and methods that this one cannot use.
	m.RedirectURIs = slices.DeleteFunc(m.RedirectURIs, func(uri string) bool { return catalog.CheckRedirect(uri) != nil })
	methods := m.Methods
	if m.Method != "" {
		methods = append(methods, m.Method)
	}
	switch {
	case m.ID != id:
		return profile{}, errors.New("its client_id must be exactly its own address")
	case plainName(m.Name) == "":
		return profile{}, errors.New("it has no client_name")
	case len(m.RedirectURIs) == 0:
		return profile{}, errors.New("its redirect_uris hold no address that is https, http on loopback, or of an application's own scheme")
	case isSet(m.Secret) || isSet(m.SecretExpires) || slices.Contains([]string{methodBasic, methodPost, "client_secret_jwt"}, m.Method):
		return profile{}, errors.New("a public document may not hold or rely on a client_secret")
	case len(methods) > 0 && !slices.Contains(methods, methodNone) && !slices.Contains(methods, methodJWT):
		return profile{}, errors.New("its token_endpoint_auth_method must be none or private_key_jwt")
	}
	return m.profile()
}

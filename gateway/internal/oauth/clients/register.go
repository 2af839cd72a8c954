package clients

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	maxRegistrationBytes = 16 << 10
	maxRedirects         = 16
	// maxProfileBytes bounds what is stored of a registration.
	maxProfileBytes = 4 << 10
	bodyTimeout     = 10 * time.Second
)

// registrationAnswer is the answer of RFC 7591, section 3.2.1. Strict clients refuse a null or an empty address in it,
// and some releases of the Rust SDK one without a name.
type registrationAnswer struct {
	ID            string         `json:"client_id"`
	IssuedAt      int64          `json:"client_id_issued_at"`
	Secret        string         `json:"client_secret,omitzero"`
	SecretExpires *int64         `json:"client_secret_expires_at,omitzero"`
	Name          string         `json:"client_name"`
	RedirectURIs  []string       `json:"redirect_uris"`
	GrantTypes    []string       `json:"grant_types"`
	ResponseTypes []string       `json:"response_types"`
	Method        string         `json:"token_endpoint_auth_method"`
	KeysURI       string         `json:"jwks_uri,omitzero"`
	Keys          jsontext.Value `json:"jwks,omitzero"`
}

// ServeRegistration is the registration endpoint of RFC 7591.
func (g *Registry) ServeRegistration(w http.ResponseWriter, r *http.Request) {
	answer, err := g.register(w, r)
	if err != nil {
		WriteError(w, err)
		return
	}
	g.options.Observer.Event("oauth.client_registered", slog.String("client", answer.ID), slog.String("client_name", answer.Name),
		slog.String("from", g.sender(r).String()))
	writeJSON(w, http.StatusCreated, answer)
}

func (g *Registry) register(w http.ResponseWriter, r *http.Request) (*registrationAnswer, error) {
	m, err := readRegistration(w, r)
	if err != nil {
		return nil, err
	}
	p, err := checkRegistration(m)
	if err != nil {
		return nil, err
	}
	// One client lists the redirects of all its editions. It may use those that are allowed, and is told which.
	allowed := g.allowed(p.RedirectURIs)
	if len(allowed) == 0 {
		return nil, invalidRedirect("This gateway allows none of the redirect_uris: %s. Its operator can add one to allowed_redirects in oauth_server.",
			strings.Join(p.RedirectURIs, ", "))
	}
	record := registration{profile: p}
	answer := &registrationAnswer{
		IssuedAt: time.Now().Unix(), Name: p.name(), RedirectURIs: allowed, Method: m.Method, KeysURI: p.KeysURI,
		GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
	}
	if p.Keys != "" {
		answer.Keys = m.Keys
	}
	if m.Method == methodBasic || m.Method == methodPost {
		answer.Secret, answer.SecretExpires = rand.Text()+rand.Text(), new(int64(0))
		record.SecretHash = hashSecret(answer.Secret)
	}
	answer.ID, err = g.registrations.add(r.Context(), record, g.sender(r))
	return answer, err
}

func readRegistration(w http.ResponseWriter, r *http.Request) (metadata, error) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return metadata{}, &Error{http.StatusMethodNotAllowed, "invalid_request", "A client registers with POST."}
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // Not every writer has a connection.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRegistrationBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return metadata{}, invalidMetadata(fmt.Errorf("it is larger than %d KiB", maxRegistrationBytes>>10))
	}
	if err != nil {
		return metadata{}, invalidRequest("The request's body did not arrive whole.")
	}
	m, err := parseMetadata(body)
	if err != nil {
		return m, invalidMetadata(err)
	}
	// A client that names no method is told that it is public: a secret that anyone can get proves nothing more.
	m.Method, m.Methods = cmp.Or(m.Method, methodNone), nil
	return m, nil
}

func checkRegistration(m metadata) (profile, error) {
	if len(m.RedirectURIs) == 0 || len(m.RedirectURIs) > maxRedirects {
		return profile{}, invalidRedirect("redirect_uris must hold 1 to %d addresses.", maxRedirects)
	}
	for i, uri := range m.RedirectURIs {
		if err := catalog.CheckRedirect(uri); err != nil {
			return profile{}, invalidRedirect("redirect_uris[%d] cannot be used: %v.", i, err)
		}
	}
	if !slices.Contains(AuthMethods, m.Method) {
		return profile{}, invalidMetadata(fmt.Errorf("token_endpoint_auth_method must be one of %s", strings.Join(AuthMethods, ", ")))
	}
	p, err := m.profile()
	if err != nil {
		return p, invalidMetadata(err)
	}
	if stored, err := json.Marshal(p, jsontext.EscapeForHTML(true)); err != nil || len(stored) > maxProfileBytes {
		return p, invalidMetadata(fmt.Errorf("its redirects and keys come to more than %d KiB", maxProfileBytes>>10))
	}
	return p, nil
}

func invalidMetadata(cause error) *Error {
	return &Error{http.StatusBadRequest, "invalid_client_metadata", fmt.Sprintf("The registration cannot be used: %v.", cause)}
}

func invalidRedirect(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, "invalid_redirect_uri", fmt.Sprintf(format, args...)}
}

func hashSecret(secret string) []byte {
	hash := sha256.Sum256([]byte(secret))
	return hash[:]
}

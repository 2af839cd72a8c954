package registry

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	onlyPackages    = "only packages can be read through Fentaris"
	maxListingBytes = 256 << 20
	// filePrefix starts the path of a file that a listing has named. No package's name starts so.
	filePrefix = "-/"
)

// format is the protocol of a registry.
type format int

const (
	npmFormat format = iota
	// indexFormat is Python's simple API, and linksFormat one page that links to wheels.
	indexFormat
	linksFormat
)

var (
	// npmPath is a package, or one of its archives at the usual place, which lock files name.
	npmPath    = regexp.MustCompile(`^(?:(@[\w~-][\w.~-]*)/)?\w[\w.~-]*(/-/(?:@[\w~-][\w.~-]*/)?\w[\w.~+-]*\.tgz)?$`)
	pythonPath = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*/?$`)
	pythonFile = regexp.MustCompile(`(?i)\.(whl|zip|tgz|tar\.\w+)$`)
)

// route is one registry behind a relay. It passes on reads of packages and nothing else, since a token can often
// publish, and make or show other tokens.
type route struct {
	format format
	// scope, if set, is the only one whose packages can be read.
	scope      string
	connection *connection
	base       *url.URL
	// ofRecipe marks a registry that the recipe names, not the owner.
	ofRecipe bool
	// problem, if set, is the answer to every request.
	problem string

	// address is the route's own, and key seals the links that it gives out.
	address string
	key     []byte
}

// resolve returns what a path stands for at the registry, or nil.
func (r *route) resolve(name string) (target *url.URL, isFile bool) {
	if sealed, ok := strings.CutPrefix(name, filePrefix); ok {
		return r.unseal(sealed), true
	}
	switch match := npmPath.FindStringSubmatch(name); {
	case r.format == npmFormat && match != nil && (r.scope == "" || r.scope == match[1]):
		if match[2] != "" {
			return r.base.JoinPath(name), true
		}
		return r.base.JoinPath(strings.Replace(name, "/", "%2f", 1)), false
	case r.format == indexFormat && pythonPath.MatchString(name):
		return r.base.JoinPath(name, "/"), false
	case r.format == linksFormat && name == "":
		return r.base, false
	}
	return nil, false
}

func (r *route) serve(w http.ResponseWriter, asked *http.Request, name string) {
	if r.problem != "" {
		refuse(w, http.StatusForbidden, r.problem)
		return
	}
	target, isFile := r.resolve(name)
	if target == nil {
		refuse(w, http.StatusNotFound, onlyPackages)
		return
	}
	ctx, cancel := context.WithTimeout(asked.Context(), requestLimit)
	defer cancel()
	request := (&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}).WithContext(ctx)
	copyHeaders(request.Header, asked.Header, "Accept", "User-Agent", "If-None-Match", "If-Modified-Since")
	if isFile {
		request.Method = asked.Method
		request.Header.Set("Accept-Encoding", "identity")
		copyHeaders(request.Header, asked.Header, "Range")
	}
	response, err := (&http.Client{Transport: r}).Do(request)
	if err != nil {
		refuse(w, http.StatusBadGateway, fmt.Sprintf("the owner's registry cannot be reached: %s", r.redactor().String(reason(err))))
		return
	}
	defer response.Body.Close()
	if response.StatusCode >= 300 && response.StatusCode != http.StatusNotModified {
		r.explain(w, response)
		return
	}
	copyHeaders(w.Header(), response.Header, "Content-Type", "Cache-Control", "ETag", "Last-Modified", "Vary")
	// A page or JSON in the place of an archive may repeat the request, credentials and all.
	body := bufio.NewReader(response.Body)
	if start, _ := body.Peek(1); isFile && response.StatusCode == http.StatusOK && bytes.ContainsAny(start, "{<") {
		isFile = false
	}
	if response.Body = io.NopCloser(body); isFile || response.StatusCode == http.StatusNotModified {
		copyHeaders(w.Header(), response.Header, "Content-Length", "Content-Encoding", "Content-Range", "Accept-Ranges")
		w.WriteHeader(response.StatusCode)
		_, err = io.Copy(w, response.Body)
	} else {
		err = r.relayListing(w, response)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // The client must not take a part for the whole.
	}
}

// reason words a failed request. One about a redirect quotes the address that it led to.
func reason(err error) string { return webAddress.ReplaceAllString(cause(err).Error(), "an address") }

// explain answers in its own words, because a registry's may repeat the credentials.
func (r *route) explain(w http.ResponseWriter, response *http.Response) {
	status, problem := response.StatusCode, fmt.Sprintf("the owner's registry answered %d", response.StatusCode)
	// A 401 would have the tool ask for a password.
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		status, problem = http.StatusForbidden, r.connection.explain(problem+" to the credentials in the owner's "+r.connection.manager+" settings")
	} else if status == http.StatusNotFound && r.login(r.base).incomplete {
		problem = r.connection.explain(problem + " without the credentials in the owner's " + r.connection.manager + " settings")
	} else if status < http.StatusBadRequest {
		status = http.StatusBadGateway
	}
	copyHeaders(w.Header(), response.Header, "Retry-After")
	refuse(w, status, problem)
}

func refuse(w http.ResponseWriter, status int, problem string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Error string `json:"error"`
	}{problem})
}

func copyHeaders(to, from http.Header, names ...string) {
	for _, name := range names {
		if value := from.Get(name); value != "" {
			to.Set(name, value)
		}
	}
}

// login returns the credentials for an address. The registry's own also serve for the rest of its host.
func (r *route) login(address *url.URL) login {
	if hostOf(address) != hostOf(r.base) {
		return r.connection.loginFor(address)
	}
	if r.base.User != nil {
		return r.connection.loginFor(r.base)
	}
	return cmp.Or(r.connection.loginFor(address), r.connection.loginFor(r.base))
}

// RoundTrip chooses the credentials for each step of a redirect, so that they go only where they belong.
func (r *route) RoundTrip(request *http.Request) (*http.Response, error) {
	l := r.login(request.URL)
	request = request.Clone(request.Context())
	request.Header.Del("Referer")
	request.Header.Del("Authorization")
	if l.authorization != "" && r.base.Scheme == "https" && request.URL.Scheme != "https" {
		return nil, errors.New("it leads from HTTPS to plain HTTP, which would expose the credentials")
	} else if l.authorization != "" {
		request.Header.Set("Authorization", l.authorization)
	}
	transport, err := r.connection.transport(request.URL, l)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

// redactor leaves a short password alone: it may also be a word in a package's name.
func (r *route) redactor() *redact.Redactor {
	l := r.login(r.base)
	_, encoded, _ := strings.Cut(l.authorization, " ")
	var secrets []string
	for _, secret := range []string{l.secret, encoded} {
		if len(secret) >= shortestToken {
			secrets = append(secrets, secret)
		}
	}
	return redact.New(secrets...)
}

// link returns what the process is told of a file that a page names, or "" for what is no package.
func (r *route) link(page *url.URL, reference string) string {
	file, err := page.Parse(reference)
	if err != nil || file.Host == "" || r.format != npmFormat && !pythonFile.MatchString(file.Path) {
		return ""
	}
	if hostOf(file) != hostOf(r.base) && hostOf(file) != hostOf(page) && !r.connection.relayAll && file.User == nil &&
		r.connection.loginFor(file) == (login{}) && r.redactor().String(reference) == reference {
		return file.String()
	}
	hash := &url.URL{Fragment: file.Fragment}
	file.Fragment, file.RawFragment = "", ""
	return r.address + filePrefix + r.seal(file.String()) + "/" + url.PathEscape(path.Base(file.Path)) + hash.String()
}

func (r *route) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(r.key) // Neither fails for a key of this length.
	aead, _ := cipher.NewGCM(block)
	return aead
}

// seal hides an address, which may hold a token, and proves later that the registry gave it. One address always gives
// the same text, for the sake of caches.
func (r *route) seal(address string) string {
	aead := r.cipher()
	nonce := digest(r.key, address)[:aead.NonceSize()]
	return base64.RawURLEncoding.EncodeToString(append(nonce, aead.Seal(nil, nonce, []byte(address), nil)...))
}

func (r *route) unseal(link string) *url.URL {
	text, name, _ := strings.Cut(link, "/")
	aead := r.cipher()
	sealed, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(sealed) < aead.NonceSize() {
		return nil
	}
	address, err := aead.Open(nil, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], nil)
	if err != nil {
		return nil
	}
	file, err := url.Parse(string(address))
	// Python's tools find a wheel's metadata by adding to its address.
	if err == nil && r.format != npmFormat && strings.HasSuffix(name, ".metadata") {
		file.Path, file.RawPath = file.Path+".metadata", file.EscapedPath()+".metadata"
	}
	return file
}

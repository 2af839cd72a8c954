package oauthclient

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/netguard"
)

const (
	discoveryTimeout = 30 * time.Second
	setEndpoints     = "set client_id, authorize_url and token_url in its oauth block"
)

// discovery is one search for a server's provider, and what it has found.
type discovery struct {
	*Server
	address *url.URL
	probed  probed
	network network

	resource resource
	provider provider
}

// discover asks the server who its provider is, and the provider how to use it.
func (s *Server) discover(ctx context.Context) (*discovery, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	address, err := url.Parse(s.Launch.URL)
	if err != nil || address.Host == "" {
		return nil, s.unavailable("The url of %q is not an http:// or https:// address. Correct it.", s.Name)
	}
	d := &discovery{Server: s, address: address, probed: s.probe(ctx)}
	d.network = network{Private: d.probed.answered && !d.probed.public}
	d.network.Plain = d.network.Private && address.Scheme == "http"
	configured := s.OAuth.TokenURL != "" && (s.OAuth.AuthorizeURL != "" || s.OAuth.Flow == catalog.FlowClientCredentials)
	if err = d.probed.err; d.probed.answered {
		d.resource, err = d.findResource(ctx)
	}
	if err != nil && !configured {
		return nil, err
	}
	d.resource.id = d.indicator()

	// Only now, so that the server cannot have its own metadata fetched from these hosts.
	for _, named := range []string{s.OAuth.Issuer, s.OAuth.AuthorizeURL, s.OAuth.TokenURL} {
		if address, err := url.Parse(named); err == nil && address.Hostname() != "" {
			d.network.Named = union(d.network.Named, []string{strings.ToLower(address.Hostname())})
		}
	}
	if configured {
		d.provider = provider{issuer: s.OAuth.Issuer, pkce: true, documents: s.OAuth.ClientMetadataURL != nil}
	} else if d.provider, err = d.findProvider(ctx); err != nil {
		return nil, err
	}
	d.provider.authorizeURL, d.provider.tokenURL = cmp.Or(s.OAuth.AuthorizeURL, d.provider.authorizeURL), cmp.Or(s.OAuth.TokenURL, d.provider.tokenURL)
	if _, err := s.endpoint(d.network, d.provider.tokenURL); err != nil {
		return nil, err
	}
	return d, nil
}

// scopes are the configured ones, or else those that the server asks for.
func (d *discovery) scopes() []string {
	switch {
	case len(d.OAuth.Scopes) > 0:
		return d.OAuth.Scopes
	case len(d.probed.scopes) > 0:
		return d.probed.scopes
	}
	return d.resource.scopes
}

func (d *discovery) terms(client Client, redirectURI string) terms {
	return terms{
		TokenURL: d.provider.tokenURL, RevocationURL: d.provider.revocationURL, Resource: d.resource.id,
		Client: client, RedirectURI: redirectURI, Network: d.network,
	}
}

// firstDocument returns the first JSON object with this member at any of the addresses, or nil. If there is none while
// one of them is in trouble, that is an error: an outage must not lead to another provider.
func (d *discovery) firstDocument(ctx context.Context, member string, addresses []string, prepare func(string) (request, error)) (jsontext.Value, error) {
	var trouble error
	for _, address := range union(addresses) {
		answer, err := d.get(ctx, address, prepare)
		switch {
		case err != nil && answer.status == 0:
			return nil, err
		case err != nil:
			trouble = err
		case answer.status == http.StatusOK && mcpwire.Get(object(answer.body), member) != nil:
			return object(answer.body), nil
		}
	}
	return nil, trouble
}

// get follows redirects, and has each prepared and judged as the first request is.
func (d *discovery) get(ctx context.Context, address string, prepare func(string) (request, error)) (response, error) {
	for redirects := 0; ; redirects++ {
		r, err := prepare(address)
		if err != nil {
			return response{}, err
		}
		answer, err := d.send(ctx, r)
		if err != nil || answer.status/100 != 3 || redirects == maxRedirects {
			return answer, err
		}
		next, err := r.address.Parse(answer.header.Get("Location"))
		if err != nil {
			return answer, nil
		}
		if r.address.Scheme == "https" && next.Host == r.address.Host {
			next.Scheme = "https" // A server behind a proxy that ends TLS takes itself for plain HTTP.
		}
		address = next.String()
	}
}

// toAnyone prepares a request that holds nothing secret.
func (d *discovery) toAnyone(text string) (request, error) {
	address, err := d.endpoint(d.network, text)
	if err != nil {
		return request{}, err
	}
	return request{address: address, reach: d.network.reach(address)}, nil
}

// toServer prepares a request with the server's headers, if it goes to the server's own origin.
func (d *discovery) toServer(text string) (request, error) {
	address, err := url.Parse(text)
	if err == nil && address.Host == d.address.Host && d.address.Scheme == "https" {
		address.Scheme = "https"
	}
	if err != nil || origin(address) != origin(d.address) {
		return d.toAnyone(text)
	}
	header := http.Header{}
	for name, value := range d.Launch.Headers {
		header.Set(name, value)
	}
	return request{address: address, reach: netguard.Anywhere, header: header}, nil
}

// object returns body if it is a JSON object that can be read in only one way, and otherwise nil.
func object(body []byte) jsontext.Value {
	value := jsontext.Value(strings.TrimSpace(strings.TrimPrefix(string(body), "\uFEFF")))
	if value.Kind() != '{' || !value.IsValid() {
		return nil
	}
	return value
}

// stringsOf reads an array of strings, or one string.
func stringsOf(document jsontext.Value, member string) (all []string) {
	value := mcpwire.Get(document, member)
	if value.Kind() == '"' {
		return []string{mcpwire.String(value)}
	}
	for element := range mcpwire.Elements(value) {
		all = append(all, mcpwire.String(element))
	}
	return slices.DeleteFunc(all, func(s string) bool { return s == "" })
}

// scalarOf reads a number or a boolean, quoted or not.
func scalarOf(document jsontext.Value, member string) string {
	return strings.Trim(string(mcpwire.Get(document, member)), `"`)
}

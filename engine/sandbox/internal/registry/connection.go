package registry

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// shortestToken is the length from which a part of an address may be a token.
const shortestToken = 16

// connection is how one package manager reaches its registries.
type connection struct {
	manager string
	// logins holds credentials by the start of an address, written "//host/path", and hosts by a host's name alone.
	logins, hosts map[string]login
	identity      identity

	authorities    string
	authorityFiles []string
	// unverified lists the hosts whose certificates the owner has chosen not to check.
	unverified     []string
	proxy, noProxy string
	// relayAll is set where even a public registry is reached with something that a process must not have.
	relayAll bool

	// expanded holds the values of the variables that the settings name, and unset the names that have none.
	expanded, unset []string

	mu         sync.Mutex
	transports map[transportKey]*http.Transport
}

type login struct {
	authorization, secret string
	identity              identity
	// incomplete marks credentials that name a variable which is not set.
	incomplete bool
}

// identity is a client's certificate and key, as PEM text or as paths.
type identity struct {
	certificate, key string
	inFiles          bool
}

type transportKey struct {
	identity   identity
	unverified bool
}

func basicLogin(user, password string) login {
	return login{authorization: "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password)), secret: cmp.Or(password, user)}
}

func (c *connection) addLogin(prefix string, l login) {
	if l != (login{}) {
		c.logins[strings.TrimRight(prefix, "/")] = l
	}
}

// loginFor returns the credentials in an address, or else those with the longest prefix of it.
func (c *connection) loginFor(address *url.URL) login {
	if address.User != nil {
		password, _ := address.User.Password()
		if found := c.loginFor(&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}); password == "" && found.secret != "" {
			return found // A name alone only says whose password to look up.
		}
		return basicLogin(address.User.Username(), password)
	}
	for _, host := range []string{address.Host, hostOf(address)} {
		for prefix := "//" + host + strings.TrimRight(address.EscapedPath(), "/"); len(prefix) > 2; prefix = prefix[:strings.LastIndex(prefix, "/")] {
			if found, ok := c.logins[prefix]; ok {
				return found
			}
		}
	}
	return c.hosts[strings.ToLower(address.Hostname())]
}

// hostOf leaves out a port that is the scheme's own.
func hostOf(address *url.URL) string {
	return strings.TrimSuffix(strings.ToLower(address.Host), map[string]string{"http": ":80", "https": ":443"}[address.Scheme])
}

// isPrivate reports whether an address is, or needs, something that a process must not have.
func (c *connection) isPrivate(address *url.URL) bool {
	return c.relayAll || holdsSecret(address) || c.loginFor(address) != login{} ||
		slices.ContainsFunc(c.expanded, func(value string) bool { return value != "" && strings.Contains(address.Path, value) })
}

// holdsSecret errs towards yes: some registries take their token as a part of the path.
func holdsSecret(address *url.URL) bool {
	return address.User != nil || address.RawQuery != "" || slices.ContainsFunc(strings.Split(address.Path, "/"), func(part string) bool {
		return len(part) >= shortestToken && strings.ContainsAny(part, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	})
}

// withoutSecrets returns an address that leads to the same host, where it may be refused.
func (c *connection) withoutSecrets(address *url.URL) string {
	bare := &url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path}
	if (&connection{expanded: c.expanded}).isPrivate(bare) {
		bare.Path = "/"
	}
	return bare.String()
}

// explain adds the next step to a problem with the settings.
func (c *connection) explain(problem string) string {
	const restart = "restart the gateway or agent (for an agent's service, run `fentaris edge service install` again)"
	if len(c.unset) > 0 {
		return fmt.Sprintf("%s. They name ${%s}, which is not in Fentaris's environment: set it, and %s",
			problem, strings.Join(slices.Compact(slices.Sorted(slices.Values(c.unset))), "}, ${"), restart)
	}
	return problem + ": mend them, and if they are variables " + restart
}

func (c *connection) transport(address *url.URL, l login) (*http.Transport, error) {
	key := transportKey{identity: c.identity, unverified: slices.ContainsFunc(c.unverified, func(host string) bool {
		host = strings.TrimPrefix(host, "https://")
		return host == "*" || strings.EqualFold(host, address.Host) || strings.EqualFold(host, address.Hostname())
	})}
	if l.identity.key != "" {
		key.identity = l.identity
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.transports[key]; known != nil {
		return known, nil
	}
	config, err := c.tlsConfig(key)
	if err != nil {
		return nil, err
	}
	proxies := httpproxy.FromEnvironment()
	proxies.HTTPProxy, proxies.HTTPSProxy = cmp.Or(c.proxy, proxies.HTTPProxy), cmp.Or(c.proxy, proxies.HTTPSProxy)
	proxies.NoProxy = cmp.Or(c.noProxy, proxies.NoProxy)
	proxyFor := proxies.ProxyFunc()
	if c.transports == nil {
		c.transports = map[transportKey]*http.Transport{}
	}
	c.transports[key] = &http.Transport{
		Proxy:       func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) },
		DialContext: (&net.Dialer{Timeout: 20 * time.Second}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: 20 * time.Second,
		ResponseHeaderTimeout: 5 * time.Minute, MaxIdleConnsPerHost: 16, IdleConnTimeout: 10 * time.Second,
	}
	return c.transports[key], nil
}

func (c *connection) tlsConfig(key transportKey) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(c.authorities))
	for _, path := range c.authorityFiles {
		text, _ := readText(path) // Without it the handshake fails, and says why.
		roots.AppendCertsFromPEM([]byte(text))
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, InsecureSkipVerify: key.unverified}
	if key.identity.key == "" {
		return config, nil
	}
	certificate, err := tls.X509KeyPair([]byte(key.identity.certificate), []byte(key.identity.key))
	if key.identity.inFiles {
		certificate, err = tls.LoadX509KeyPair(key.identity.certificate, key.identity.key)
	}
	if err != nil {
		return nil, errors.New("the client certificate or its key cannot be read")
	}
	config.Certificates = []tls.Certificate{certificate}
	return config, nil
}

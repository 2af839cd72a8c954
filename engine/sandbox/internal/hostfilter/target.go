package hostfilter

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// target is a host that a server has asked for: one name or one address, with a port. The zero value is malformed.
type target struct {
	catalog.Host
	// spelled is the name as the server wrote it, in which a secret can still be recognised.
	spelled string
	// plain marks the host of an http URL.
	plain bool
}

func parseTarget(name, port string) target {
	host, err := catalog.ParseHost(net.JoinHostPort(name, port))
	if err != nil || strings.ContainsAny(name, "*/") {
		return target{}
	}
	return target{Host: host, spelled: name}
}

func targetOfURL(address *url.URL) target {
	to := parseTarget(address.Hostname(), cmp.Or(address.Port(), defaultPort(address.Scheme)))
	to.plain = address.Scheme == "http"
	return to
}

func defaultPort(scheme string) string {
	return map[string]string{"http": "80", "https": "443"}[scheme]
}

func (t target) address() string {
	return net.JoinHostPort(hostname(t.Host), strconv.Itoa(int(t.Port)))
}

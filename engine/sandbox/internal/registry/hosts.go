package registry

import (
	"cmp"
	"net"
	"net/url"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// relayedAs returns the host, among a sandbox's, by right of which a registry is reached through the relay. It returns ""
// for one that the process can reach by itself, or not at all.
//
// An operator cannot know each owner's mirror, so the public registry in the list stands for the owner's own. It does
// not stand for one that the recipe names, which could then be any host.
func (s *supply) relayedAs(address *url.URL, r route) string {
	if !s.process.Sandbox.FiltersHosts() {
		return ""
	}
	own, err := sandboxHost(address)
	public := catalog.Host{Name: publicHost(r.format), Port: 443}
	needsRelay := r.connection.isPrivate(address) || r.connection.proxy != ""
	switch {
	case !r.ofRecipe && own != public && s.process.Allows(public):
		return public.Name
	case err == nil && needsRelay && s.process.Allows(own):
		if own.Port == 80 || own.Port == 443 {
			own.Port = 0
		}
		return own.String()
	}
	return ""
}

// isRefused reports whether the sandbox's hosts will refuse an address that the process is told.
func (s *supply) isRefused(told string) bool {
	address, err := url.Parse(told)
	if err != nil || !s.process.Sandbox.FiltersHosts() || s.relay != nil && address.Host == s.relay.listener.Addr().String() {
		return false
	}
	host, err := sandboxHost(address)
	return err != nil || !s.process.Allows(host)
}

func sandboxHost(address *url.URL) (catalog.Host, error) {
	return catalog.ParseHost(net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])))
}

func publicHost(f format) string {
	if f == npmFormat {
		return "registry.npmjs.org"
	}
	return "pypi.org"
}

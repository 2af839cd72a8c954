package clientconfig

import (
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// allowDomains gives a server the hosts that VS Code lets it reach. A list of hosts has no exceptions, so an entry that
// meets a denied one is left out, and so is every entry if a denied one cannot be read.
func (s *server) allowDomains(allowed, denied []string) {
	if len(allowed) > catalog.MaxHosts || len(denied) > catalog.MaxHosts {
		s.note("has more than %d allowedDomains or deniedDomains, and now has no network. Put hosts in the place of network = false.", catalog.MaxHosts)
		return
	}
	var exceptions []catalog.Host
	for _, text := range denied {
		exception, err := catalog.ParseHost(text)
		if exception.Port = 0; err != nil {
			exception.Name = "*"
		}
		exceptions = append(exceptions, exception)
	}
	for _, text := range allowed {
		host, err := catalog.ParseHost(text)
		anyPort := catalog.Host{Name: host.Name, Network: host.Network}
		switch {
		case err != nil || looksLikeToken(text):
			s.note("has allowedDomains that are no hosts, which were left out.")
		case slices.ContainsFunc(exceptions, func(e catalog.Host) bool { return e.Name == "*" || e.Covers(anyPort) || anyPort.Covers(e) }):
			s.note("has allowedDomains that meet its deniedDomains. They were left out, since hosts has no exceptions: name the hosts that it needs.")
		default:
			s.sandbox.hosts = added(s.sandbox.hosts, host.String())
		}
	}
}

// adaptHosts settles a server's network, once it is known how the server is started.
func (s *server) adaptHosts(inContainer bool) {
	if len(s.sandbox.hosts) > 0 && inContainer {
		s.note("may reach only some domains (allowedDomains), which cannot be enforced in a container, and now has no network. Remove network = false to let it reach all.")
		s.sandbox.hosts = nil
	}
	program := programName(s.command.text)
	registry := map[string]string{"npx": "registry.npmjs.org", "uvx": "pypi.org"}[program]
	if len(s.sandbox.hosts) == 0 {
		if s.sandbox.noNetwork && registry != "" {
			s.note("has no network, so %s cannot download its package. Pin the package in an install block.", program)
		}
		return
	}
	s.sandbox.noNetwork = false
	s.note("reaches only its allowedDomains, on ports 80 and 443 unless one is named. Only Linux enforces hosts: on another system it does not start.")
	reaches := func(entry string) bool {
		host, _ := catalog.ParseHost(entry)
		return host.Covers(catalog.Host{Name: registry, Port: 443})
	}
	if registry != "" && !slices.ContainsFunc(s.sandbox.hosts, reaches) {
		s.note("may not reach %s, so %s cannot download its package. Pin the package in an install block.", registry, program)
	}
	s.env = slices.DeleteFunc(s.env, func(p pair) bool {
		replaced := catalog.IsProxyVariable(p.name)
		if replaced {
			s.note("sets %s, which was not imported: with hosts, the sandbox sets the proxy variables.", p.name)
		}
		return replaced
	})
}

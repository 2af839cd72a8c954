package hostfilter

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/netguard"
)

// Rules are a sandbox's hosts. Their methods are pure.
type Rules []catalog.Host

// ParseRules reads the hosts of a sandbox block.
func ParseRules(hosts []string) (Rules, error) {
	rules := make(Rules, len(hosts))
	for i, text := range hosts {
		var err error
		if rules[i], err = catalog.ParseHost(text); err != nil {
			return nil, fmt.Errorf("%.64q in its sandbox block is no host", text)
		}
	}
	return rules, nil
}

// Allow reports whether the list has a host, which is one name or one address, with its port.
func (r Rules) Allow(host catalog.Host) bool {
	reach := netguard.ReachOf(hostname(host))
	return slices.ContainsFunc(r, func(entry catalog.Host) bool {
		switch {
		case entry.Name == "*":
			return reach == netguard.Public && entry.Covers(catalog.Host{Name: "*", Port: host.Port})
		case reach == netguard.Anywhere && entry.Network.IsValid():
			// A wide network is not meant to hold a cloud's metadata service.
			return entry.Network.IsSingleIP() && entry.Covers(host)
		}
		return entry.Covers(host)
	})
}

// allowAddress judges what an allowed name resolves to. Whoever owns a name can point it into any network. The public
// registries will not, and a company's resolver may well point them at its mirror.
func (r Rules) allowAddress(name string, address netip.AddrPort) bool {
	reach := netguard.Public
	if slices.Contains([]string{"registry.npmjs.org", "pypi.org", "files.pythonhosted.org"}, name) && (address.Port() == 80 || address.Port() == 443) {
		reach = netguard.Private
	}
	return netguard.ReachOf(address.Addr().String()) <= reach || r.Allow(hostAt(address))
}

// allowUnresolved judges an allowed name that only a proxy can resolve. One that can only be internal must be spelled out.
func (r Rules) allowUnresolved(host catalog.Host) bool {
	return netguard.ReachOf(host.Name) == netguard.Public || slices.ContainsFunc(r, func(entry catalog.Host) bool {
		return entry.Name == host.Name && entry.Covers(host)
	})
}

func hostAt(address netip.AddrPort) catalog.Host {
	ip := address.Addr().Unmap().WithZone("")
	return catalog.Host{Network: netip.PrefixFrom(ip, ip.BitLen()), Port: address.Port()}
}

func hostname(host catalog.Host) string {
	if host.Name != "" {
		return host.Name
	}
	return host.Network.Addr().String()
}

// entryFor returns the entry that would allow a host.
func entryFor(host catalog.Host) string {
	if localhost := (catalog.Host{Name: "localhost", Port: host.Port}); localhost.Covers(host) {
		host = localhost
	}
	if host.Port == 80 || host.Port == 443 {
		host.Port = 0
	}
	return host.String()
}

package catalog

import (
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// The bounds of a sandbox block.
const (
	MaxHosts     = 1024
	MinMemory    = 16 << 20
	MaxMemory    = 16 << 40
	MaxProcesses = 32768
)

// Sandbox widens or narrows what a workload may touch.
type Sandbox struct {
	NoNetwork bool     `json:"no_network,omitzero"`
	Read      []string `json:"read,omitempty"`
	// Hosts is all that it may reach, each as Host.String writes it. NoHosts marks a list that is empty, not left out.
	Hosts   []string `json:"hosts,omitempty"`
	NoHosts bool     `json:"no_hosts,omitzero"`
	// Memory, in bytes, and Processes bound its whole tree. Zero is no bound.
	Memory    int64 `json:"memory,omitzero"`
	Processes int   `json:"processes,omitzero"`
}

// FiltersHosts reports whether the block has a list of hosts.
func (s Sandbox) FiltersHosts() bool { return s.NoHosts || len(s.Hosts) > 0 }

// Strict reports whether the block sets hosts, memory or processes. Such a server runs only where they are enforced.
func (s Sandbox) Strict() bool { return s.FiltersHosts() || s.Memory != 0 || s.Processes != 0 }

// NeedsCloudSandbox names the settings for which the cloud refuses to run an MCP that it would not confine: "hosts",
// "memory", "processes" and "install".
func (m *MCP) NeedsCloudSandbox() []string {
	if m.CloudSandbox {
		return nil
	}
	s := m.Recipe.Sandbox
	set := map[string]bool{"hosts": s.FiltersHosts(), "memory": s.Memory != 0, "processes": s.Processes != 0, "install": len(m.Recipe.Installs) > 0}
	return slices.DeleteFunc([]string{"hosts", "memory", "processes", "install"}, func(setting string) bool { return !set[setting] })
}

// MemoryText writes Memory exactly, in the largest unit that divides it. It is empty for no bound.
func (s Sandbox) MemoryText() string {
	if s.Memory == 0 {
		return ""
	}
	for _, unit := range []struct {
		name  string
		bytes int64
	}{{"TiB", 1 << 40}, {"TB", 1e12}, {"GiB", 1 << 30}, {"GB", 1e9}, {"MiB", 1 << 20}, {"MB", 1e6}} {
		if s.Memory%unit.bytes == 0 {
			return strconv.FormatInt(s.Memory/unit.bytes, 10) + unit.name
		}
	}
	return strconv.FormatInt(s.Memory, 10) + "B"
}

// IsProxyVariable reports whether a sandbox with hosts sets an environment variable itself, over a recipe's value.
func IsProxyVariable(name string) bool {
	names := []string{"http_proxy", "https_proxy", "all_proxy", "no_proxy", "npm_config_proxy", "npm_config_https_proxy", "pip_proxy"}
	return slices.Contains(names, strings.ToLower(name))
}

// SecretFiles returns, sorted, the files of the secrets and of the TLS key. They are closed to a confined cloud server.
func (c *Catalog) SecretFiles() []string {
	files := map[string]bool{c.Gateway.TLS.KeyFile: true}
	for _, secret := range c.Secrets {
		files[secret.File] = true
	}
	delete(files, "")
	return slices.Sorted(maps.Keys(files))
}

// Host is an entry of a sandbox's hosts. Exactly one of Name and Network is set.
type Host struct {
	// Name is in lower-case ASCII. "*.example.com" is every name below that one, and "*" every public host.
	Name string
	// Network may be a single address.
	Network netip.Prefix
	// Port is zero for 80 and 443.
	Port uint16
}

// ParseHost reads an entry such as "api.example.com", "*.example.com:8443", "10.1.0.0/16" or "[::1]:8080". Its error is
// a sentence, and does not repeat the text.
func ParseHost(text string) (host Host, err error) {
	if strings.Contains(text, "://") {
		return host, errors.New("Write the host alone, with no scheme and no path.")
	}
	name, port, hasPort := strings.Cut(text, ":")
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		name, port, hasPort = strings.Cut(inner, "]:")
		if closed := hasPort || strings.HasSuffix(name, "]"); !closed || !strings.Contains(name, ":") {
			return host, errors.New("Brackets are for an IPv6 address, as in [::1]:8080.")
		}
		name = strings.TrimSuffix(name, "]")
	} else if strings.Contains(port, ":") {
		name, hasPort = text, false
	}
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return host, errors.New("A port is a number from 1 to 65535.")
		}
		host.Port = uint16(number)
	}
	if address, err := netip.ParseAddr(name); err == nil && address.Zone() == "" {
		host.Network = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		return host, nil
	}
	if network, err := netip.ParsePrefix(name); err == nil && !network.Addr().Is4In6() {
		if host.Network = network; network != network.Masked() {
			return Host{}, errors.New("A network starts at its first address, as 10.1.0.0/16 does.")
		}
		return host, nil
	}
	if host.Name, err = hostName(name); err != nil {
		return Host{}, err
	}
	return host, nil
}

func hostName(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	name, below := strings.CutPrefix(strings.TrimSuffix(text, "."), "*.")
	if strings.Contains(name, "*") {
		return "", errors.New("A * stands only at the start, as in *.example.com.")
	}
	// Real names have underscores and leading hyphens, which the strict rules forbid.
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.VerifyDNSLength(true)).ToASCII(name)
	last := name[strings.LastIndexByte(name, '.')+1:]
	// Some resolvers would read a name such as 0x7f.1 as an address.
	numeric := strings.HasPrefix(last, "0x") || strings.Trim(last, "0123456789") == ""
	if err != nil || numeric || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return "", errors.New("It must be a name, an address or a network, and may end in :PORT.")
	}
	if below {
		name = "*." + name
	}
	return name, nil
}

// String returns the one spelling of the entry.
func (h Host) String() string {
	text := h.Name
	switch {
	case h.Network.IsSingleIP():
		text = h.Network.Addr().String()
	case h.Network.IsValid():
		text = h.Network.String()
	}
	if h.Port == 0 {
		return text
	}
	if h.Network.Addr().Is6() {
		text = "[" + text + "]"
	}
	return text + ":" + strconv.Itoa(int(h.Port))
}

// Covers reports whether this entry has all that another has. The name localhost is the addresses 127.0.0.1 and ::1.
// That "*" has only public hosts is for whoever resolves them to see to.
func (h Host) Covers(other Host) bool {
	if h.Port != other.Port && (h.Port != 0 || other.Port != 80 && other.Port != 443) {
		return false
	}
	switch suffix, wild := strings.CutPrefix(h.Name, "*"); {
	case other.Name != "":
		return h.Name == other.Name || wild && strings.HasSuffix(other.Name, suffix)
	case h.Name == "localhost":
		return other.Network.String() == "127.0.0.1/32" || other.Network.String() == "::1/128"
	}
	return h.Network.Contains(other.Network.Addr()) && h.Network.Bits() <= other.Network.Bits()
}

package netguard

import (
	"net/netip"
	"slices"
	"strings"
)

// specialNetworks are the special-purpose blocks (RFC 6890 and its successors) that netip has no test for.
var specialNetworks = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24", "192.175.48.0/24",
	"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"168.63.129.16/32", // Azure's service for each of its machines.
	"2001::/23", "2001:db8::/32", "2002::/16", "2620:4f:8000::/48", "3fff::/20",
}

// metadataServices answer a cloud's machines with their credentials, at addresses that are not link-local.
var metadataServices = []string{"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"}

// reachOfAddress returns the narrowest reach that has an address.
func reachOfAddress(address netip.Addr) Reach {
	address = address.Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(address) { // NAT64, by which a gateway with only IPv6 reaches the IPv4 address at its end.
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	switch {
	case isPublic(address):
		return Public
	case address.IsLoopback(), address.IsGlobalUnicast() && !slices.Contains(metadataServices, address.WithZone("").String()):
		return Private
	}
	return Anywhere
}

// ReachOf returns the narrowest reach that has a host, which is an address or a name in lower case, as far as that can be
// told without a resolver.
func ReachOf(host string) Reach {
	switch literal, err := netip.ParseAddr(host); {
	case err == nil:
		return reachOfAddress(literal)
	case host == "metadata" || host == "metadata.google.internal" || isOddNumber(host):
		return Anywhere
	case isInternalName(host):
		return Private
	}
	return Public
}

// isOddNumber reports whether a host is an address in a spelling that only some resolvers read, such as 0x7f.1.
func isOddNumber(host string) bool {
	last := host[strings.LastIndexByte(host, '.')+1:]
	return strings.HasPrefix(last, "0x") || strings.Trim(last, "0123456789") == ""
}

// isPublic reports whether an address belongs to the internet at large.
func isPublic(address netip.Addr) bool {
	within := func(network string) bool { return netip.MustParsePrefix(network).Contains(address) }
	return (address.Is4() || within("2000::/3")) && address.IsGlobalUnicast() && !address.IsPrivate() && !slices.ContainsFunc(specialNetworks, within)
}

// isInternalName reports whether a name in lower case can only mean something within a network.
func isInternalName(host string) bool {
	dot := strings.LastIndexByte(host, '.')
	return dot < 0 || slices.Contains([]string{"localhost", "localdomain", "local", "internal", "intranet", "corp", "home", "lan", "svc", "arpa"}, host[dot+1:])
}

package netguard

import (
	"net/netip"
	"strings"
	"testing"
)

func TestIsPublic(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 100.63.255.255 100.128.0.0 172.32.0.1 223.255.255.255 ::ffff:1.1.1.1 2606:4700::1 64:ff9b::101:101",
		false: "0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192 192.0.2.1 192.88.99.1 " +
			"192.168.1.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:0:a00:1 " +
			"64:ff9b::a00:1 64:ff9b:1::101:101 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 5f00::1 fd00:ec2::254 fe80::1 fe80::1%eth0 2606:4700::1%eth0 fec0::1 ff02::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if (reachOfAddress(netip.MustParseAddr(address)) == Public) != want {
				t.Errorf("%s: want %t", address, want)
			}
		}
	}
	if reachOfAddress(netip.Addr{}) != Anywhere {
		t.Error("no address is public")
	}
}

func TestAPrivateReachLeavesOutMetadataServices(t *testing.T) {
	for want, hosts := range map[Reach]string{
		Public:  "example.com 1.1.1.1 a1.example",
		Private: "127.0.0.1 ::1 10.0.0.1 100.64.0.1 fd00::1 ::ffff:192.168.0.1 64:ff9b::a00:1 localhost wiki sso.corp",
		Anywhere: "169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 fd00:ec2::254 fd00:ec2::254%eth0 100.100.100.200 168.63.129.16 " +
			"0.0.0.0 :: 224.0.0.1 metadata.google.internal 2852039166 0xa9.0xfe.0xa9.0xfe 127.1",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if got := ReachOf(host); got != want {
				t.Errorf("%s: got %d, want %d", host, got, want)
			}
		}
	}
}

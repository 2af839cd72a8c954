package hostfilter

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func rulesOf(t *testing.T, hosts ...string) Rules {
	rules, err := ParseRules(hosts)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestWideEntriesLeaveOutWhatMustBeNamed(t *testing.T) {
	for entry, want := range map[string]struct{ allowed, refused string }{
		"*":               {"example.com:443 8.8.8.8:80", "example.com:22 localhost:80 db:80 wiki.corp:443 metadata.google.internal:80 10.0.0.1:443 127.0.0.1:80 169.254.169.254:80 [::1]:80"},
		"0.0.0.0/0":       {"8.8.8.8:443 10.0.0.1:443", "169.254.169.254:80 100.100.100.200:80 0.0.0.0:80 example.com:80"},
		"169.254.169.254": {"169.254.169.254:80", "169.254.169.253:80"},
	} {
		for allowed, texts := range map[bool]string{true: want.allowed, false: want.refused} {
			for text := range strings.FieldsSeq(texts) {
				if host, err := catalog.ParseHost(text); err != nil || rulesOf(t, entry).Allow(host) != allowed {
					t.Errorf("%s allows %s: want %v (%v)", entry, text, allowed, err)
				}
			}
		}
	}
}

func TestANameLeadsToAPrivateAddressOnlyIfThatIsListed(t *testing.T) {
	rules := rulesOf(t, "*", "wiki.corp", "10.1.0.0/16", "localhost:8443")
	for address, want := range map[string]bool{
		"8.8.8.8:443": true, "10.1.2.3:443": true, "[::ffff:10.1.2.3]:80": true, "[::1]:8443": true,
		"10.1.2.3:22": false, "10.2.0.1:443": false, "127.0.0.1:443": false, "169.254.169.254:80": false, "[64:ff9b::a02:1]:443": false, "[fe80::1%eth0]:443": false,
	} {
		if rules.allowAddress("wiki.corp", netip.MustParseAddrPort(address)) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
	for address, want := range map[string]bool{"10.2.0.1:443": true, "10.2.0.1:22": false, "169.254.169.254:80": false} {
		if rules.allowAddress("registry.npmjs.org", netip.MustParseAddrPort(address)) != want {
			t.Errorf("a mirror at %s: want %v", address, want)
		}
	}
}

func TestStandInsAreBoundedAndKeepTheirMeaning(t *testing.T) {
	var n names
	at := func(i int) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4(n.standIn(parseTarget(fmt.Sprintf("n%d.test", i), "443"))), 80)
	}
	for i := range 3 * maxStandIns {
		if address := at(i); address != at(i) || n.targetAt(address).String() != fmt.Sprintf("n%d.test:80", i) {
			t.Fatalf("%s means %s", address, n.targetAt(address))
		}
	}
	if len(n.ring) != maxStandIns || len(n.numbers) != maxStandIns {
		t.Errorf("it holds %d and %d", len(n.ring), len(n.numbers))
	}
}

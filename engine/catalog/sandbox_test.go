package catalog

import (
	"strings"
	"testing"
)

func TestAHostHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"API.Example.com.": "api.example.com", "*.example.com:8443": "*.example.com:8443", "*": "*", "*:22": "*:22", "localhost:08080": "localhost:8080",
		"bücher.example": "xn--bcher-kva.example", "r3---sn_x.example": "r3---sn_x.example", "10.1.2.3/32": "10.1.2.3", "10.1.0.0/16:5432": "10.1.0.0/16:5432",
		"[::1]": "::1", "0:0::1": "::1", "[::1]:80": "[::1]:80", "[fd00::/8]:1": "[fd00::/8]:1", "::ffff:10.0.0.1": "10.0.0.1",
	} {
		host, err := ParseHost(text)
		if again, _ := ParseHost(want); err != nil || host.String() != want || again != host {
			t.Errorf("%q gives %q, %v", text, host, err)
		}
	}
}

func TestWhatIsNoHostIsRefusedWithItsCause(t *testing.T) {
	for want, texts := range map[string][]string{
		"no scheme":     {"https://example.com"},
		"A port":        {"a:", "a:0", "a:65536", "a:http", "a:+80", "a:*", "[::1]:", "a:80/x"},
		"Brackets":      {"[a]", "[::1", "[10.0.0.1]:80"},
		"first address": {"10.1.2.3/16"},
		"at the start":  {"a.*.com", "*example.com", "*.*.com"},
		"must be":       {"", ".", "a..b", ".a", "a b", "a/b", "u@a", "a\n", "0x7f.1", "2130706433", "127.1", "fe80::1%eth0", strings.Repeat("a", 64), strings.Repeat("a.", 128) + "a"},
	} {
		for _, text := range texts {
			if host, err := ParseHost(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gives %q, %v", text, host, err)
			}
		}
	}
}

func TestWhatAHostCovers(t *testing.T) {
	for entry, want := range map[string]struct{ covered, others string }{
		"example.com":    {"example.com example.com:80 example.com:443", "example.com:8443 a.example.com notexample.com *.example.com 1.2.3.4"},
		"*.example.com":  {"a.example.com a.b.example.com:443 *.a.example.com", "example.com aexample.com a.example.com.org *"},
		"*:22":           {"a.org:22 *.org:22", "a.org a.org:443"},
		"localhost:8443": {"localhost:8443 127.0.0.1:8443 [::1]:8443", "localhost 127.0.0.1:8444 127.0.0.2:8443 a.localhost:8443"},
		"10.1.0.0/16":    {"10.1.2.3:443 10.1.2.0/24", "10.2.0.1:443 10.0.0.0/8 10.1.0.1:22 example.com ::1"},
	} {
		host, _ := ParseHost(entry)
		for covered, texts := range map[bool]string{true: want.covered, false: want.others} {
			for text := range strings.FieldsSeq(texts) {
				if other, err := ParseHost(text); err != nil || host.Covers(other) != covered {
					t.Errorf("%s covers %s: want %v (%v)", entry, text, covered, err)
				}
			}
		}
	}
}

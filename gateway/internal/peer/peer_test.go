package peer

import (
	"net/http"
	"net/netip"
	"testing"
	"time"
)

var proxies = []string{"10.0.0.0/8", "fd00::/8"}

func request(remote string, chain ...string) *http.Request {
	return &http.Request{RemoteAddr: remote, Header: http.Header{"X-Forwarded-For": chain}}
}

func TestOnlyATrustedProxyIsBelieved(t *testing.T) {
	for _, c := range []struct {
		request *http.Request
		want    string
	}{
		{request("192.0.2.1:1", "192.0.2.9"), "192.0.2.1"},
		{request("10.0.0.1:1"), "10.0.0.1"},
		{request("10.0.0.1:1", "192.0.2.9, 192.0.2.1"), "192.0.2.1"},
		{request("10.0.0.1:1", "192.0.2.9", "192.0.2.1,10.0.0.2"), "192.0.2.1"},
		{request("10.0.0.1:1", "10.0.0.3, 10.0.0.2"), "10.0.0.3"},
		{request("10.0.0.1:1", "192.0.2.9, unknown"), "10.0.0.1"},
		{request("[::ffff:10.0.0.1]:1", "192.0.2.1:5000"), "192.0.2.1"},
		{request("[fd00::1%eth0]:1", "[2001:db8::1]:5000"), "2001:db8::1"},
		{request("@", "192.0.2.9"), "invalid IP"},
	} {
		if got := Address(c.request, proxies).String(); got != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.request.RemoteAddr, c.request.Header, got, c.want)
		}
	}
}

func FuzzASenderCannotChooseItsAddress(f *testing.F) {
	for _, seed := range []string{"", "10.0.0.2", "192.0.2.9, [::1]:5,", "fe80::1%,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, said string) {
		for _, r := range []*http.Request{request("192.0.2.1:1", said), request("10.0.0.1:1", said, "192.0.2.1"), request("10.0.0.1:1", said+", 192.0.2.1")} {
			if got := Address(r, proxies); got.String() != "192.0.2.1" {
				t.Errorf("got %s", got)
			}
		}
		if got := Address(request("10.0.0.1:1", said), proxies); !Network(got).IsValid() || got.Zone() != "" {
			t.Errorf("got %s", got)
		}
	})
}

func TestOneSenderCannotTakeAnothersShare(t *testing.T) {
	l, now := NewLimiter(1, 5), time.Now()
	allowed := func(address func(i byte) netip.Addr) (count int) {
		for i := range byte(200) {
			if l.Allow(address(i), now) {
				count++
			}
		}
		return count
	}
	if got := allowed(func(i byte) netip.Addr { return netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 0, 0, i, i}) }); got != 5 {
		t.Errorf("one IPv6 site had %d uses", got)
	}
	if got := allowed(func(i byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, i}) }); got != 45 || len(l.senders) != 46 {
		t.Errorf("the others had %d uses, and %d senders are kept", got, len(l.senders))
	}
	if !l.Allow(netip.Addr{}, now.Add(time.Hour)) || len(l.senders) != 1 {
		t.Errorf("an hour later, %d senders are kept", len(l.senders))
	}
}

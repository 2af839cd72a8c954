package mcphttp

import (
	"net/http"
	"testing"
	"unicode/utf8"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// FuzzRouting checks that routing headers give only what a session's record can store, and that any name can be sent.
func FuzzRouting(f *testing.F) {
	f.Add("git=builders, files=cloud", "=?base64?w6k=?=")
	f.Add("a=b=c,,a = b=c", " é")
	f.Fuzz(func(t *testing.T, targets, device string) {
		if decoded, ok := mcpwire.DecodeHeader(mcpwire.EncodeHeader(device)); !ok || decoded != device {
			t.Fatalf("%q came back as %q", device, decoded)
		}
		routing, err := preferenceOf(http.Header{headerTarget: {targets}, headerDevice: {device}})
		if err != nil {
			return
		}
		if !utf8.ValidString(routing.Device) || len(routing.Device) > maxHeaderBytes {
			t.Fatalf("the device is %q", routing.Device)
		}
		for mcp, target := range routing.Targets {
			if mcp == "" || target == "" || !utf8.ValidString(mcp+" "+target) {
				t.Fatalf("%q runs on %q", mcp, target)
			}
		}
	})
}

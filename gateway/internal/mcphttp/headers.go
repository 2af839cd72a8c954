package mcphttp

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// The headers with which a client says where its calls run.
const (
	headerTarget  = "Fentaris-Target"
	headerDevice  = "Fentaris-Device"
	headerSession = "Fentaris-Session"
)

const (
	maxHeaderBytes = 256
	maxTargetBytes = 8 << 10
)

func preferenceOf(header http.Header) (session.Preference, error) {
	var preference session.Preference
	if devices := header[headerDevice]; len(devices) > 0 {
		if preference.Device = devices[0]; len(devices) > 1 || len(preference.Device) > maxHeaderBytes {
			return preference, fmt.Errorf("%s must name one device", headerDevice)
		}
		// Most clients cannot put a name with an accent in a header as it is.
		if name, ok := mcpwire.DecodeHeader(preference.Device); ok {
			preference.Device = name
		}
		if !utf8.ValidString(preference.Device) {
			return preference, fmt.Errorf("%s is not UTF-8: write a name that is not ASCII as =?base64?...?=", headerDevice)
		}
	}
	choices := strings.Join(header[headerTarget], ",")
	if len(choices) > maxTargetBytes || !utf8.ValidString(choices) {
		return preference, fmt.Errorf("%s must be text of at most %d bytes", headerTarget, maxTargetBytes)
	}
	for choice := range strings.SplitSeq(choices, ",") {
		if strings.TrimSpace(choice) == "" {
			continue
		}
		mcp, target, _ := strings.Cut(choice, "=")
		mcp, target = strings.TrimSpace(mcp), strings.TrimSpace(target)
		if earlier, repeated := preference.Targets[mcp]; mcp == "" || target == "" || repeated && earlier != target {
			return preference, fmt.Errorf("%s must give each MCP one target, as in `git=builders, files=cloud`, not %.64q", headerTarget, choice)
		}
		if preference.Targets == nil {
			preference.Targets = map[string]string{}
		}
		preference.Targets[mcp] = target
	}
	return preference, nil
}

// admitOrigin reports whether the request may go on. It answers a browser's preflight, which has no credential, and
// refuses a page that the configuration does not name.
func (x *exchange) admitOrigin() bool {
	origin := x.header("Origin")
	if origin == "" {
		return true
	}
	out := x.w.Header()
	out.Set("Vary", "Origin")
	if !x.allows(origin) {
		x.refuse(http.StatusForbidden, mcpwire.Errorf(mcpwire.CodeInvalidRequest,
			"pages from %.128q may not use this gateway: add it to allowed_origins in the gateway block", origin))
		return false
	}
	out.Set("Access-Control-Allow-Origin", origin)
	if x.r.Method != http.MethodOptions {
		out.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After")
		return true
	}
	out.Set("Access-Control-Allow-Methods", "POST, GET, DELETE")
	// Tools name their own Mcp-Param headers, so no fixed list would do.
	out.Set("Access-Control-Allow-Headers", strings.Join(x.r.Header["Access-Control-Request-Headers"], ", "))
	out.Set("Access-Control-Max-Age", "600")
	x.w.WriteHeader(http.StatusNoContent)
	return false
}

func (x *exchange) allows(origin string) bool {
	same := func(other string) bool { return strings.EqualFold(origin, other) }
	if same(x.Origin()) || slices.ContainsFunc(x.Catalog.Current().Catalog.Gateway.AllowedOrigins, same) {
		return true
	}
	// The gateway's own origin under another loopback name, which no web page can rebind.
	host := (&url.URL{Host: x.r.Host}).Hostname()
	return same("http://"+x.r.Host) && peer.IsLoopback(host)
}

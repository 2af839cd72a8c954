package upstream

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const (
	maxRejectionBytes = 1 << 20
	maxRetryAfter     = 24 * time.Hour
)

// statusAdvice holds the next step for each status that has one of its own.
var statusAdvice = map[int]string{
	http.StatusBadRequest:                  "It does not take the request as it was sent: check its url and headers, and its log.",
	http.StatusUnauthorized:                "It takes no request without valid credentials: check the secret in its headers, which may have expired.",
	http.StatusPaymentRequired:             "Check the plan and the balance of the account that it is used with.",
	http.StatusForbidden:                   "It does not allow this: check what its credentials may do, and whether it admits this address and Host.",
	http.StatusNotFound:                    "Check the path in its url, which often ends in /mcp.",
	http.StatusMethodNotAllowed:            "That address does not serve MCP: check the path in its url.",
	http.StatusNotAcceptable:               "That address does not serve MCP: check the path in its url.",
	http.StatusUnsupportedMediaType:        "That address does not serve MCP: check the path in its url.",
	http.StatusProxyAuthRequired:           "A proxy wants credentials: put them in HTTPS_PROXY, or name the host in NO_PROXY.",
	http.StatusRequestTimeout:              "It gave up waiting for the request: try again.",
	http.StatusConflict:                    "It is busy with another session or request: try again when that has ended.",
	http.StatusLocked:                      "It is busy with another session or request: try again when that has ended.",
	http.StatusGone:                        "What was asked for is gone: check whether its url has changed.",
	http.StatusRequestEntityTooLarge:       "The request is larger than it takes: send less at a time.",
	http.StatusMisdirectedRequest:          "It does not answer to this host name: check its url, and the hosts that it allows.",
	http.StatusTooManyRequests:             "It limits the rate of requests: send fewer, and try again later.",
	http.StatusRequestHeaderFieldsTooLarge: "Its headers are larger than it takes: shorten them.",
	http.StatusInternalServerError:         "It failed on its own side: see its log, or try again later.",
	http.StatusNotImplemented:              "That address does not serve MCP: check the path in its url.",
	http.StatusBadGateway:                  "A proxy in front of it got no answer from it: check that it is running.",
	http.StatusServiceUnavailable:          "It is down or overloaded: try again later.",
	http.StatusGatewayTimeout:              "A proxy in front of it stopped waiting for it: raise that proxy's timeout, or ask for less at a time.",
}

// rejected reads a response that is not a success. An MCP error in it is the call's answer, unless the status says more.
func (r *remote) rejected(response *http.Response, c *call) (answer *mcpwire.Error, _ *failure) {
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxRejectionBytes))
	m, _ := parseLeniently(text)
	status, named := response.StatusCode, m.Error != nil && numberOf(m.ID) == c.id
	c.named.Store(named)
	f := r.statusFailure(response)
	if status == http.StatusUnauthorized {
		r.conn.retire() // The next call reads its secrets afresh.
	}
	// With an account, what is forbidden is the caller's own concern, and they can seldom ask an operator why.
	forbidden := status == http.StatusForbidden && r.conn.launch.Tokens != nil
	if forbidden {
		f.next = "It does not allow this to the account that is used: check that account's rights there."
	}
	switch {
	case m.Error == nil:
		f.body = maphash.Bytes(hashSeed, text)
		switch said := r.conn.quote(string(text[:min(len(text), edgeBytes)])); {
		case mediaTypeOf(response) == "text/html" || len(text) == 0 || len(text) > edgeBytes:
		case forbidden:
			f.text += ": " + strings.TrimSuffix(said, ".")
		default:
			f.private = strings.TrimSpace(f.private + " It said: " + said)
		}
		return nil, f
	case status == http.StatusUnauthorized, status == http.StatusTooManyRequests, f.retryAfter > 0,
		!named && (status == http.StatusForbidden || status >= http.StatusInternalServerError):
		f.text += ": " + strings.TrimSuffix(r.conn.quote(m.Error.Message), ".")
		return nil, f
	}
	return m.Error, f
}

// answerOr ends a rejected call with the server's own error, or else returns the failure.
func (c *conn) answerOr(pending *call, answer *mcpwire.Error, f *failure) *failure {
	if answer == nil {
		return f
	}
	c.finish(pending.id, outcome{reply: Reply{Error: answer}})
	return nil
}

func (r *remote) statusFailure(response *http.Response) *failure {
	status := response.StatusCode
	f := failuref(reasonRefused, "answered %s", strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))))
	f.status, f.next = status, statusAdvice[status]
	if status >= http.StatusInternalServerError {
		f.reason, f.sent, f.next = reasonUnreachable, true, cmp.Or(f.next, statusAdvice[http.StatusInternalServerError])
	}
	if f.retryAfter = retryAfter(response.Header, time.Now()); f.retryAfter > 0 {
		f.next = strings.TrimSuffix(f.next, " later.") + fmt.Sprintf(" in %s.", f.retryAfter)
		if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
			f.next = fmt.Sprintf("It asks to be tried again in %s.", f.retryAfter)
		}
	}
	if to, err := response.Location(); status/100 == 3 && err == nil {
		f.text += ", a redirect to " + r.conn.quote(withoutSecrets(to))
		f.next = "Its headers go to no other origin: if that address is right, put it in its url."
		if response.Request != nil && sameOrigin(to, response.Request.URL) {
			f.next = "A request cannot be repeated along that redirect: if the address is right, put it in its url."
		}
	}
	return f
}

// retryAfter reads a number of seconds or a date, the latter by the server's own clock.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second)).Round(time.Millisecond)
	}
	then, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return min(max(then.Sub(now), 0), maxRetryAfter).Round(time.Second)
}

// withoutSecrets shows an address without its user, its query, or a part of its path that is long enough to be a key.
func withoutSecrets(u *url.URL) string {
	const longestWord = 16
	segments := strings.Split(u.EscapedPath(), "/")
	if i := slices.IndexFunc(segments, func(segment string) bool { return len(segment) > longestWord }); i >= 0 {
		segments = append(segments[:i], "…")
	}
	return u.Scheme + "://" + u.Host + strings.Join(segments, "/")
}

// notMCP is the failure of a success that holds no answer.
func notMCP(response *http.Response) *failure {
	f := failuref(reasonRefused, "answered with something that is not an MCP response").afterSending()
	if mediaTypeOf(response) == "text/html" {
		f.text, f.next = f.text+", but a web page", "Check the path in its url, and whether a sign-in page stands in front of it."
	}
	return f
}

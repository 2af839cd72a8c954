package hostfilter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
)

const (
	maxWaitingNotices, maxRemembered = 64, 256
	// These stand for hosts that are not repeated. No real host has such a name.
	malformedHost, secretHost = "malformed.invalid", "redacted.invalid"
)

// reporter tells the server's log and the audit what the filter has done.
type reporter struct {
	options Options

	mu      sync.Mutex
	notices chan string
	said    map[string]bool
	closed  bool
}

func newReporter(options Options) *reporter {
	return &reporter{options: options, notices: make(chan string, maxWaitingNotices), said: map[string]bool{}}
}

// Notices returns the lines for the server's log. Each is said once, and dropped if they are not being read.
func (r *reporter) Notices() <-chan string { return r.notices }

// failure is what a server that uses the proxy is told.
type failure struct {
	status int
	text   string
}

func (f *failure) Error() string { return f.text }

// report counts one try at a host, and returns its failure or nil.
func (r *reporter) report(to target, err error) *failure {
	host := r.shown(to)
	refused, isRefusal := errors.AsType[*refusal](err)
	if r.options.Visited != nil {
		r.options.Visited(host, !isRefusal)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return &failure{http.StatusBadGateway, "fentaris sandbox: the request was given up."}
	case !isRefusal:
		return &failure{http.StatusBadGateway, r.notice("%s is allowed, and cannot be reached: %s.", host, cause(err))}
	case host == malformedHost:
		return &failure{http.StatusForbidden, r.notice("refused a host whose name is not valid.")}
	case host == secretHost:
		return &failure{http.StatusForbidden, r.notice("refused a host whose name holds a secret. If it is meant, add it to the sandbox's hosts.")}
	case refused.private != "":
		return &failure{http.StatusForbidden, r.notice("refused %s, which leads to a private address. To allow that, add %q to the sandbox's hosts as well.", host, refused.private)}
	}
	return &failure{http.StatusForbidden, r.notice("refused %s, which is not among the sandbox's hosts. To allow it, add %q to them.", host, host)}
}

func (r *reporter) shown(to target) string {
	host := entryFor(to.Host)
	switch {
	case to.Name == "" && !to.Network.IsValid():
		return malformedHost
	case r.options.Relay.IsValid() && to.Host == hostAt(r.options.Relay):
		return r.options.RelayFor
	case r.options.Redactor.String(to.spelled) != to.spelled, r.options.Redactor.String(host) != host:
		return secretHost
	}
	return host
}

// cause leaves out the addresses in a failure, which may be those of the company's proxy or resolver.
func cause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		if lookup.IsNotFound {
			return "no such host"
		}
		return "a name could not be looked up"
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return cause(failed.Err)
	}
	return err.Error()
}

func (r *reporter) notice(format string, args ...any) string {
	line := "fentaris sandbox: " + fmt.Sprintf(format, args...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.said[line] {
		return line
	}
	select {
	case r.notices <- line:
		if len(r.said) < maxRemembered {
			r.said[line] = true
		}
	default:
	}
	return line
}

func (r *reporter) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		close(r.notices)
	}
	r.closed = true
}

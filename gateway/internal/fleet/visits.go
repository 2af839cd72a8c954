package fleet

import (
	"fmt"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/visits"
)

const (
	// maxTries is more than a server can make between two reports, and keeps sums from overflowing.
	maxTries = 100_000_000
	// visitsUnit is how many counts weigh as one more message.
	visitsUnit = 10
)

// visits passes a device's counts to the audit. They name a user only if the device has served that one.
func (c *connection) visits(reported *edgeproto.Visits) error {
	if len(reported.Counts) > edgeproto.MaxVisits {
		return fmt.Errorf("%w: it sent more than %d counts of hosts at once", edgeproto.ErrProtocol, edgeproto.MaxVisits)
	}
	for _, count := range reported.Counts {
		sent := c.sentDeployment(count.MCP)
		if sent == nil || !sent.Recipe.Sandbox.FiltersHosts() && len(sent.Previous) == 0 || count.Tries <= 0 {
			continue
		}
		source := visits.Source{MCP: sent.Name, Device: c.entry.name()}
		if c.entry.hasServed(count.Subject) {
			source.User = count.Subject
		}
		c.fleet.options.CountHost(visits.Count{Source: source, Host: oneHost(count.Host), Allowed: count.Allowed, Tries: min(count.Tries, maxTries)})
	}
	return nil
}

// oneHost returns the spelling of a single host, which is safe to paste into a list. Anything else stays unnamed.
func oneHost(text string) string {
	const longest = len(":65535") + 255
	if len(text) > longest {
		return ""
	}
	host, err := catalog.ParseHost(text)
	if err != nil || strings.HasPrefix(host.Name, "*") || host.Name == "" && !host.Network.IsSingleIP() {
		return ""
	}
	return host.String()
}

// serve notes that a user has a workload on the device.
func (e *entry) serve(user string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.served == nil {
		e.served = map[string]bool{}
	}
	e.served[user] = true
}

func (e *entry) hasServed(user string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.served[user] || user == e.enrolment.Load().Owner
}

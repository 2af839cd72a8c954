// Package edgeproto is the protocol between a gateway and the agent on a device: the enrolment routes, the greeting
// that opens a link, the control messages, and the streams that carry MCP calls. docs/agent-protocol.md describes the wire.
package edgeproto

import "time"

// Version says what a peer understands. Each one includes those before it.
type Version int

// The protocol versions.
const (
	// V1 has desired state, setup status, manifests, calls and a bare heartbeat.
	V1 Version = 1
	// V2 adds facts, capacity and load, and the correlation of calls with a trace and a parent call.
	V2 Version = 2
	// V3 adds managed installation: its recipes, lifecycle and commands, correlated by digest.
	V3 Version = 3
	// V4 adds recipes that use path.data or the HTTP+SSE transport.
	V4 Version = 4
	// V5 adds recipes with an oauth block, and the readinesses SignInRequired and OwnerRequired.
	V5 Version = 5
	// V6 adds recipes whose sandbox sets hosts, memory or processes, installations with a package_lock, the message Visits
	// and the readiness Unenforceable.
	V6 Version = 6

	// Latest keeps its value, on which programs may depend.
	//
	// Deprecated: use Newest.
	Latest = V3
)

// Newest returns the newest version that this build speaks.
func Newest() Version { return V6 }

// EnvelopeVersion is the version of the messages that carry MCP, which is the same in every protocol version.
const EnvelopeVersion = 1

// The default timings of a link.
const (
	HeartbeatInterval = 10 * time.Second
	StaleAfter        = 30 * time.Second
)

// MaxDetail bounds an explanation that a device reports, in bytes.
const MaxDetail = 1024

// Millis is a length of time in milliseconds. The protocol has no absolute times, because device clocks are wrong.
type Millis int64

// ToMillis rounds up, so that a short time does not become none.
func ToMillis(d time.Duration) Millis { return Millis((d + time.Millisecond - 1) / time.Millisecond) }

// Duration converts m, which a peer chose, to a duration between zero and a century.
func (m Millis) Duration() time.Duration {
	const century = 100 * 365 * 24 * 60 * 60 * 1000
	return time.Duration(min(max(m, 0), century)) * time.Millisecond
}

// Package upstream runs and calls MCP servers, for the gateway and the agent alike. It hides a server's transport and
// era, restarts it when it fails, and leaves none of its processes behind.
package upstream

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/budget"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// Server is an MCP server of either era. Its methods may be called concurrently.
type Server interface {
	// Call sends a request and waits for its answer. An error from the server is a Reply. The error returned is a
	// *fault.Error, marked indeterminate if the request was sent. Ending ctx cancels the request.
	//
	// Callers of both eras use logging/setLevel, resources/subscribe and resources/unsubscribe, and never send
	// initialize or subscriptions/listen. A server of either era answers server/discover.
	Call(ctx context.Context, request Request) (Reply, error)
	// Notify sends a notification, if the server is running and its era has any.
	Notify(method string, params jsontext.Value)
	// Close fails the calls in flight, and returns once the server's processes have ended.
	Close() error
}

// Client describes the MCP client on whose behalf a request is made. It is not changed once it has been passed in.
type Client struct {
	Era          mcpwire.Era    `json:"era,omitzero"`
	Version      string         `json:"version,omitzero"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Info         jsontext.Value `json:"info,omitzero"`
	// LogLevel is the least severe level of log message that the client wants, or "" if it has not said.
	LogLevel string `json:"log_level,omitzero"`
	// User and Session tell apart the callers of a shared server. They are never sent to it.
	User    string `json:"-"`
	Session string `json:"-"`
}

// Request is a client's request. Params may keep the client's own _meta, which is translated for the server.
type Request struct {
	Method string
	// Params is a valid JSON object, or empty. It is not used after Call returns.
	Params jsontext.Value
	Client *Client
	// Peer gets the progress, log messages and questions that belong to this request. It may be nil.
	Peer Peer

	// The rest is optional.

	// Outline is that of Params. Whoever rewrites those in place must clear it.
	Outline mcpwire.Outline `json:"-"`
	// Incarnation holds the request to the process or session whose list was checked. If another would get it, or it
	// would be sent a second time, it fails unsent, and Restarted says so.
	Incarnation Incarnation
	// Body covers Params and the client's answers to questions. It is retained until a process has read them.
	Body *budget.Lease
	// Answer takes over the room that the answer was read into.
	Answer *budget.Lease
	// Alive is called while the request's time does not run for a reason that Peer cannot see, such as the server's start.
	Alive func()
}

// Incarnation names one life of a server: a process, or a session over HTTP. Zero names none.
type Incarnation uint64

// Untracked stands for any life of a server that can be replaced unnoticed, as one with no session can.
const Untracked Incarnation = 1

// Restarted reports whether a request failed because its Incarnation is over.
func Restarted(err error) bool {
	failure, ok := errors.AsType[*fault.Error](err)
	return ok && failure.Details.Reason == reasonRestarted && !failure.Details.Indeterminate
}

// Reply is a result or an error, in bytes that are the receiver's to keep. A result is as the server wrote it: only
// a stateless server's has a resultType, and only a stateless client gets one that is input_required.
type Reply struct {
	Result jsontext.Value
	Error  *mcpwire.Error
	// Incarnation is the one that gave a list or answered server/discover. It is zero for other results, and from a
	// device whose agent is older.
	Incarnation Incarnation
	// Outline, which is optional, is that of Result. Whoever rewrites that in place must clear it.
	Outline mcpwire.Outline `json:"-"`
}

// Get is mcpwire.Get in the result, which it need not read through.
func (r Reply) Get(path ...string) jsontext.Value {
	return r.Outline.Of(r.Result).Get(r.Result, path...)
}

// Peer is the way back to a client. It may keep the params that it is given.
type Peer interface {
	// Notify passes on a notification. It must not block. Progress carries the client's own token.
	Notify(method string, params jsontext.Value)
	// Ask passes on a request for elicitation, sampling or roots, and waits for the answer or for ctx to end.
	Ask(ctx context.Context, method string, params jsontext.Value) (Reply, error)
}

// Launch is how to start or reach a server.
type Launch struct {
	catalog.Launch
	// Redactor removes secrets and granted paths from standard error and from error messages.
	Redactor *redact.Redactor
	// Roots are the absolute paths within which a client's roots must lie to reach the server. If none does, the server
	// gets these. AnyRoot lifts that, for a server to which a root can give nothing.
	Roots   []string
	AnyRoot bool
	// Finally is a command and its arguments, run once the processes have ended, even if this program was killed.
	Finally []string
	// Done, if set, is called once when the launch is no longer in use.
	Done func()
	// Tokens, if set, authorises each request to an HTTP server. OpenMasked masks every token that it gives.
	Tokens TokenSource
	// Limits end a process that passes them. Its calls then fail with the reason "resource_limit".
	Limits Limits
	// StartAdvice, if set, is the next step for a process that ends before it has answered its greeting.
	StartAdvice string
	// Notices, if set, has lines for a process's log from whatever guards it. Done closes it.
	Notices <-chan string

	sent *sentTokens
}

// Config describes a server to Open. Only Name and Launch are required.
type Config struct {
	// Name is the MCP's name, for messages.
	Name string
	// Launch is called for each start. A *fault.Error from it reaches the caller unchanged.
	Launch func(ctx context.Context) (Launch, error)
	// Session gets what belongs to no call: list changes, resource updates and, unless the server is shared, log
	// messages and questions.
	Session Peer
	// Shared marks a server that several sessions use. What cannot be traced to one caller is withheld from all.
	Shared bool
	// Stderr gets each line of the server's standard error, and of its output that is not MCP, redacted and clipped.
	Stderr func(line string)
	// Sought, if set, returns what else is taken out of those lines, or nil.
	Sought func() *redact.Scanner
	// OutputLimit bounds what Stderr gets. By default the server has one of its own.
	OutputLimit *OutputLimit
	// Copies, if set, is shared by all servers of this MCP. Probe marks one that only reads lists, and is closed when
	// another cannot start. Its Session hears of a lost session as of a change of the tools.
	Copies *Copies
	Probe  bool
	// Code is the code of this server's failures. The default is fault.UpstreamUnavailable.
	Code fault.Code
	// PrivatePath moves the PATH on which a command was not found from a failure's Message to its Private.
	PrivatePath bool
	// HTTPClient reaches an HTTP server. The default honours the proxy and CA settings of the environment.
	HTTPClient *http.Client

	// CallTimeout is how long a call may go without an answer or progress. The default is two minutes.
	CallTimeout time.Duration
	// StartTimeout is how long a server may take to answer its first request. The default is five minutes.
	StartTimeout time.Duration
	// Patience is how long silence may last before the other era is tried as well. The default is two seconds.
	Patience time.Duration
	// Backoff is the wait after a second failure in a row, doubled after each further one. The default is 250 ms.
	Backoff time.Duration
}

// Manifest is what a server offers. Each item is the server's own JSON, in the server's order.
type Manifest struct {
	Info         jsontext.Value `json:"info,omitzero"`
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Instructions string         `json:"instructions,omitzero"`
	Tools        []Item         `json:"tools,omitempty"`
	Prompts      []Item         `json:"prompts,omitempty"`
	Resources    []Item         `json:"resources,omitempty"`
	Templates    []Item         `json:"templates,omitempty"`
	// Gaps say which lists could not be read as they should, and why.
	Gaps []Gap `json:"gaps,omitempty"`
}

// Gap is a fault in one list.
type Gap struct {
	Method string  `json:"method"`
	Kind   GapKind `json:"kind"`
	Reason string  `json:"reason,omitzero"`
}

// GapKind says how much of a list is missing.
type GapKind string

// The kinds of gap. A list that is pending or failed is empty, or as it was last read.
const (
	GapMended  GapKind = "mended"
	GapPartial GapKind = "partial"
	GapPending GapKind = "pending"
	GapFailed  GapKind = "failed"
)

// Item is one tool, prompt, resource or resource template.
type Item struct {
	// Name is what requests call it by: a name, a URI or a URI template.
	Name       string         `json:"name"`
	Definition jsontext.Value `json:"definition"`
}

// The limits of each list of a manifest. Resources are limited in bytes only.
const (
	MaxManifestItems = 5000
	MaxManifestBytes = 8 << 20
)

// MaxNameBytes bounds a name or a URI, which policy judges and sessions keep.
const MaxNameBytes = 8 << 10

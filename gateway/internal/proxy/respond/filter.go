// Package respond is the one stage through which words reach a client: a Filter for all that a server says, and the
// answers in which the gateway says that it failed.
package respond

import (
	"iter"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/redaction"
)

// Filter stands between one MCP and one client. A rule on what a client may be told belongs here, so that it holds for
// results, errors, notifications, questions and definitions alike. Secrets were masked before, where the server runs.
type Filter struct {
	Viewer   live.Viewer
	Gate     *govern.Gate
	MCP      string
	Endpoint endpoint.Endpoint
	Client   *upstream.Client
	// ClientID is what conditions know the client by: the one that its token was issued to.
	ClientID string
	// Links is nil when no later request could follow a link.
	Links *Links
	// Guard is nil for lists. Flight is set while a call that rules on data touch is at its server.
	Guard  *Guard
	Flight *Flight
}

func (f *Filter) merges() bool { return f.Endpoint == endpoint.All || f.Viewer.Toolset != "" }

// Reply passes on a result or an error, and says what it had to mend. The questions of a stateless server to a stateless
// client are part of a result.
func (f *Filter) Reply(call conform.Call, reply upstream.Reply) (_ upstream.Reply, mended string, err error) {
	outline := reply.Outline.Of(reply.Result)
	if reply.Error == nil {
		call.Outline = outline
		reply.Result, mended = conform.Result(call, reply.Result)
	}
	reply, err = f.Redact(call.Method, reply)
	if f.merges() {
		reply.Result = endpoint.ExposeResultURIs(f.MCP, reply.Result, outline, func(uri string) bool { return f.Links.claim(uri, f.MCP) })
	}
	reply.Outline = outline.Of(reply.Result) // That of a result which was replaced would keep it in memory.
	return reply, mended, err
}

// Failure passes on why the MCP could not serve, which may quote the server or its device. No one has reviewed those
// words, so under a complete lock they go only to a client that asked. Any other gets a failure with no message.
func (f *Filter) Failure(err error, asked bool) error {
	if err == nil {
		return nil
	}
	if asked || !f.Viewer.Catalog.Lock[f.MCP].Complete || fault.Is(err, fault.SetupRequired) {
		return f.redactFailure(err)
	}
	failure := fault.From(err, fault.Unavailable)
	withheld := &fault.Error{Code: failure.Code}
	if failure.Details.Device == "" {
		withheld.Details.URL = failure.Details.URL // It is the gateway's own page.
	}
	return withheld
}

// Shows reports whether the client's endpoint shows the MCP. What a server says outside any call passes only then.
func (f *Filter) Shows() bool { return f.Endpoint.Shows(f.Viewer.Catalog, f.Viewer.Rights, f.MCP) }

// Notification passes on progress, a log message that is as severe as the client asked for, or an update to a
// resource that policy still lets the client see.
func (f *Filter) Notification(method string, params jsontext.Value) (_ jsontext.Value, passes bool) {
	if params = conform.Notification(method, params); !f.wants(method, params) {
		return nil, false
	}
	see, scanner := f.seeAny, f.anyScanner
	if method == mcpwire.NotifyProgress { // Its token names the call.
		see, scanner = f.seeCall, f.callScanner
	}
	// The server's next message, which may be for another user, is read only after this.
	if params, passes = f.counted(redaction.Notification(scanner(), method, params)); !passes || see(true) != nil {
		return nil, false
	}
	if method == mcpwire.NotifyResourceUpdated && f.merges() {
		params = endpoint.ExposeURIs(f.MCP, params)
	}
	return params, true
}

func (f *Filter) wants(method string, params jsontext.Value) bool {
	switch method {
	case mcpwire.NotifyMessage:
		if f.Client.LogLevel == "" {
			return f.Client.Era == mcpwire.Legacy
		}
		return mcpwire.Severity(mcpwire.GetString(params, "level")) >= mcpwire.Severity(f.Client.LogLevel)
	case mcpwire.NotifyResourceUpdated:
		uri := mcpwire.GetString(params, "uri")
		return len(uri) <= upstream.MaxNameBytes && f.Open(manifest.Resources, uri)
	}
	return true
}

// Question passes on a request of a kind that the client says it can answer.
func (f *Filter) Question(method string, params jsontext.Value) (_ jsontext.Value, passes bool) {
	if !f.CanAnswer(method) {
		return nil, false
	}
	params, passes = f.counted(redaction.Question(f.anyScanner(), method, params))
	return params, passes && f.seeAny(false) == nil
}

// CanAnswer reports whether the client has the capability for a kind of question.
func (f *Filter) CanAnswer(method string) bool {
	needed := mcpwire.CapabilityFor(method)
	return needed != "" && mcpwire.Get(f.Client.Capabilities, needed) != nil
}

// Items yields what belongs in the client's list, or only what is exposed under one name. Where places define a name
// differently, it is the first definition that the lock lets pass, so that one changed device hides nothing that the
// others serve.
func (f *Filter) Items(l manifest.List, tables []*manifest.Table, only string) iter.Seq[*manifest.Item] {
	return func(yield func(*manifest.Item) bool) {
		for _, first := range manifest.Merge(tables, only) {
			if first.Builtin && f.Viewer.Rights.ReachesTools(f.MCP) && !yield(first) {
				return
			}
			if first.Builtin || !f.Visible(l, first.Own.Name) {
				continue
			}
			for _, t := range tables {
				if it := t.Find(first.Own.Name); it != nil && f.Includes(l, it) && f.Gate.Reviewed(f.Viewer.Snapshot, f.MCP, it.Definition()) {
					if !yield(it) {
						return
					}
					break
				}
			}
		}
	}
}

// Includes is the part of a toolset that only a definition can settle.
func (f *Filter) Includes(l manifest.List, it *manifest.Item) bool {
	return l != manifest.Tools || it.ReadOnly || !f.Viewer.Rights.OnlyIfReadOnly(f.MCP, it.Own.Name)
}

// Visible reports whether policy and the toolset let the client know of an item.
func (f *Filter) Visible(l manifest.List, name string) bool {
	if l == manifest.Templates {
		return f.Viewer.Rights.VisibleTemplate(f.MCP, name)
	}
	return f.Viewer.Rights.Visible(f.MCP, manifest.Lists[l].Kind, name)
}

// Open is Visible, unless a condition on the client denies the item whatever the arguments.
func (f *Filter) Open(l manifest.List, name string) bool {
	request := policy.Request{MCP: f.MCP, Kind: manifest.Lists[l].Kind, Name: name, Client: f.ClientID, Now: time.Now()}
	if l == manifest.Templates {
		return f.Viewer.Rights.TemplateOpenTo(request)
	}
	return f.Viewer.Rights.OpenTo(request)
}

// About passes on a part of what a server says of itself, from the first manifest whose words the lock lets pass.
func (f *Filter) About(sources []backend.Source, part manifest.Part) (_ jsontext.Value, passes bool) {
	for _, source := range sources {
		if said := source.Index.About[part]; said.Value == nil || f.Gate.Reviewed(f.Viewer.Snapshot, f.MCP, said) {
			return said.Value, true
		}
	}
	return nil, false
}

// These bound the links that a session remembers. Further ones are handed out with their server's name.
const (
	maxLinks     = 256
	maxLinkBytes = 2 << 10
)

// Links remembers which MCP handed out each link to the web. The zero value is ready, and nil remembers nothing.
type Links struct {
	mu     sync.Mutex
	owners map[string]string
}

// claim reports whether a link can be told to belong to the MCP, from now on, without naming it.
func (l *Links) claim(uri, mcp string) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owners == nil {
		l.owners = map[string]string{}
	}
	if l.owners[uri] == "" && len(l.owners) < maxLinks && len(uri) <= maxLinkBytes {
		l.owners[uri] = mcp
	}
	return l.owners[uri] == mcp
}

// Owner returns the MCP that handed out a link, or "".
func (l *Links) Owner(uri string) string {
	if l == nil {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.owners[uri]
}

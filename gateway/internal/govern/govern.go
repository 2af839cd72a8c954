// Package govern holds the steps between policy and placement: limits, approvals, and the lock on tool definitions.
package govern

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/labels"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that a Gate works with.
type Options struct {
	DB       *records.DB
	Peers    *cluster.Node
	Audit    *audit.Recorder
	Observer *observe.Observer
	Editions *Editions
}

// Gate admits the calls that policy has allowed on terms.
type Gate struct {
	Options
	approvals *records.Cache[approval]
	digests   *digestCache
	poll      *cluster.Poll[[]string, map[string]memo]

	mu sync.Mutex
	// waiting holds this gateway's waiting calls by id, and waitingOf counts them by user.
	waiting   map[string]*waiter
	waitingOf map[string]int
	// past holds the latest calls that have waited here.
	past *simplelru.LRU[string, *memo]
}

// Open returns a Gate.
func Open(ctx context.Context, options Options) (*Gate, error) {
	approvals, err := records.NewCache[approval](ctx, options.DB, "approval")
	if err != nil {
		return nil, err
	}
	g := &Gate{Options: options, approvals: approvals, digests: newDigestCache(), waiting: map[string]*waiter{}, waitingOf: map[string]int{}}
	g.past, _ = simplelru.NewLRU[string, *memo](maxRemembered, nil) // The size is positive.
	g.poll = cluster.NewPoll(options.Peers, "approval-memos", g.memos)
	approvals.OnChange(g.wakeWaiter)
	options.Peers.Answer(argumentsService, g.answer(argumentsService))
	options.Peers.Answer(uriService, g.answer(uriService))
	return g, nil
}

// Call is a request that policy has allowed.
type Call struct {
	Subject catalog.Subject
	// Actor is the administrator who acts as Subject, if one does.
	Actor string
	// Client is the one that the caller's token was issued to.
	Client    string
	MCP, Name string
	Kind      policy.Kind
	Args      []byte
	Decision  policy.Decision
	// PrivateURI marks a resource whose Name the approver must see, and the store and the audit log must not.
	PrivateURI bool
	// Seen is what the decision took the caller to have seen.
	Seen labels.Seen
	// CatalogVersion is the version that made the decision.
	CatalogVersion int64
	// Target and Device say where the call will run. They are set when it needs an approval.
	Target, Device string
	// Progress, if set, tells the client that the call still waits.
	Progress func(message string)
}

// Admission is what the audit log should know of a call's way through the Gate, whether or not it was admitted.
type Admission struct {
	// Spent is the limit that refused the call.
	Spent *policy.Rule
	// Approval is the id of the approval that was asked for.
	Approval string
}

// Admit counts the call against its limits, and then waits for its approvals. After a wait, the caller must authorize
// the call again.
func (g *Gate) Admit(ctx context.Context, call Call) (admission Admission, err error) {
	if admission.Spent, err = g.count(ctx, call); err != nil || len(call.Decision.Approvals) == 0 {
		return admission, err
	}
	admission.Approval = strings.ToLower(rand.Text()[:10])
	return admission, g.await(ctx, admission.Approval, call)
}

// Causes returns the sightings that have made some rules apply.
func Causes(seen labels.Seen, rules ...*policy.Rule) []labels.Sighting {
	var after []string
	for _, rule := range rules {
		after = append(after, rule.After...)
	}
	return seen.Of(after)
}

// Because is the sentence that follows a refusal or a wait which sightings have caused. It is empty for none.
func Because(causes []labels.Sighting) string {
	if len(causes) == 0 {
		return ""
	}
	return " That is because you have seen " + labels.Describe(causes) + "."
}

func unrecorded(what string) error {
	return fault.New(fault.UpstreamUnavailable, "the gateway could not record this call's %s in its database, so the call did not run: try again shortly.", what)
}

package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

const (
	historyKey = "recipes"
	// maxRetired bounds the earlier recipes of one MCP that are remembered.
	maxRetired = 16
)

// history says when each MCP's earlier recipes were replaced. That is what upgrade_grace counts from.
type history struct {
	CatalogVersion int64                `json:"catalog_version"`
	Recipes        map[string][]edition `json:"recipes,omitempty"`
}

// edition is one recipe of an MCP. The current one comes first, and is not retired.
type edition struct {
	Digest  string    `json:"digest"`
	Retired time.Time `json:"retired,omitzero"`
}

// succeed returns the editions once digest is the current one.
func succeed(editions []edition, digest string, now time.Time) []edition {
	next := []edition{{Digest: digest}}
	for _, earlier := range editions {
		if earlier.Retired.IsZero() {
			earlier.Retired = now
		}
		if earlier.Digest != digest && len(next) <= maxRetired {
			next = append(next, earlier)
		}
	}
	return next
}

// offer is an MCP as devices are asked to hold it.
type offer struct {
	*catalog.MCP
	name, digest, launchDigest string
	// grace lists the earlier recipes that may still serve, newest first.
	grace []edition
	// hash covers all that a device is told, apart from the time that is left.
	hash string
}

func newOffer(name string, mcp *catalog.MCP, editions []edition, now time.Time) *offer {
	o := &offer{MCP: mcp, name: name, digest: editions[0].Digest}
	if o.needsInstall() {
		o.launchDigest = edgeproto.LaunchDigest(mcp.Recipe)
	}
	told := []string{name, o.digest, strconv.Quote(mcp.Description), mcp.CallTimeout.String()}
	for _, field := range slices.Sorted(maps.Keys(mcp.Recipe.Setup)) {
		told = append(told, strconv.Quote(mcp.Recipe.Setup[field].Description))
	}
	for _, earlier := range editions[1:] {
		if mcp.UpgradeGrace > 0 && now.Before(o.graceEnd(earlier)) {
			o.grace, told = append(o.grace, earlier), append(told, earlier.Digest, mcp.UpgradeGrace.String())
		}
	}
	o.hash = hashOf([]byte(strings.Join(told, "\n")))
	return o
}

func (o *offer) needsInstall() bool { return len(o.Recipe.Installs) > 0 }

func (o *offer) graceEnd(earlier edition) time.Time {
	return earlier.Retired.Add(time.Duration(o.UpgradeGrace))
}

// allows reports whether a recipe may serve this MCP.
func (o *offer) allows(digest string) bool {
	return digest == o.digest || slices.ContainsFunc(o.grace, func(earlier edition) bool { return earlier.Digest == digest })
}

// suits reports whether an agent can be sent the recipe. One that has never connected may yet.
func (o *offer) suits(version edgeproto.Version) bool {
	return !o.needsInstall() || version == 0 || version >= edgeproto.V3
}

func (o *offer) deployment(now time.Time) edgeproto.Deployment {
	d := edgeproto.Deployment{
		MCP: o.name, Description: o.Description, Digest: o.digest, Recipe: o.Recipe, CallTimeout: edgeproto.ToMillis(time.Duration(o.CallTimeout)),
	}
	for _, earlier := range o.grace {
		d.Grace = append(d.Grace, edgeproto.Grace{Digest: earlier.Digest, Remaining: max(edgeproto.ToMillis(o.graceEnd(earlier).Sub(now)), 0)})
	}
	return d
}

// world is what desired state follows from, besides the device: the catalog, users' claims and the time. It never changes.
type world struct {
	snapshot *live.Snapshot
	assigner *placement.Assigner
	history  history
	offers   map[string]*offer
	// expires is when the first grace ends, or zero.
	expires time.Time
}

func newWorld(snapshot *live.Snapshot, claims map[string][]string, past history, now time.Time) *world {
	w := &world{
		snapshot: snapshot, assigner: snapshot.Placement.Assigner(snapshot.Policy, claims), offers: map[string]*offer{},
		history: history{CatalogVersion: snapshot.Version, Recipes: map[string][]edition{}},
	}
	for name, mcp := range snapshot.Catalog.MCPs {
		w.history.Recipes[name] = succeed(past.Recipes[name], mcp.Recipe.Digest(), now)
		o := newOffer(name, mcp, w.history.Recipes[name], now)
		w.offers[name] = o
		for _, earlier := range o.grace {
			if end := o.graceEnd(earlier); w.expires.IsZero() || end.Before(w.expires) {
				w.expires = end
			}
		}
	}
	return w
}

// assignment is what one device should hold, and what it was worked out from.
type assignment struct {
	world     *world
	enrolment *enrolment
	protocol  edgeproto.Version

	// offers are in order of name. The hash covers those that suit the protocol.
	offers []*offer
	hash   string
}

// assignment is remembered until something that it follows from changes. The caller holds e.mu.
func (e *entry) assignment(w *world) *assignment {
	a, enrolled := &e.assigned, e.enrolment.Load()
	if a.world == w && a.enrolment == enrolled && a.protocol == e.report.Protocol {
		return a
	}
	*a = assignment{world: w, enrolment: enrolled, protocol: e.report.Protocol}
	var hashes []byte
	if !enrolled.revoked() {
		for _, name := range w.assigner.Desired(identityOf(e.id, enrolled)) {
			if o := w.offers[name]; o != nil {
				if a.offers = append(a.offers, o); o.suits(a.protocol) {
					hashes = append(hashes, o.hash...)
				}
			}
		}
	}
	a.hash = hashOf(hashes)
	return a
}

func (a *assignment) offer(mcp string) *offer {
	if i, found := slices.BinarySearchFunc(a.offers, mcp, func(o *offer, mcp string) int { return strings.Compare(o.name, mcp) }); found {
		return a.offers[i]
	}
	return nil
}

func (f *Fleet) followCatalog() {
	f.rebuildWorld(true)
	f.options.Catalog.OnChange(func(_, _ *live.Snapshot) { f.currentWorld() })
	f.options.Users.OnChange(func() { wake(f.usersChanged) })
	f.history.OnChange(func(string, *history, *history) { wake(f.usersChanged) })
	wake(f.usersChanged) // For a change that came before the listeners.
}

// currentWorld is never behind the catalog that the caller has seen.
func (f *Fleet) currentWorld() *world {
	if w := f.world.Load(); w.snapshot == f.options.Catalog.Current() {
		return w
	}
	return f.rebuildWorld(false)
}

func (f *Fleet) rebuildWorld(always bool) *world {
	f.building.Lock()
	defer f.building.Unlock()
	last, snapshot := f.world.Load(), f.options.Catalog.Current()
	if !always && last.snapshot == snapshot {
		return last
	}
	// The stored history is the one that all gateways agree on, but it may not have caught up.
	past, _ := f.history.Lookup(historyKey)
	if last != nil && (past.CatalogVersion < last.history.CatalogVersion || past.CatalogVersion > snapshot.Version) {
		past = last.history
	}
	w := newWorld(snapshot, f.options.Users.Claims(), past, time.Now())
	f.world.Store(w)
	wake(f.worldChanged)
	wake(f.saver.due)
	return w
}

var errUpToDate = errors.New("nothing to write")

func (f *Fleet) saveHistory(ctx context.Context) error {
	latest := f.world.Load().history
	if stored, _ := f.history.Lookup(historyKey); stored.CatalogVersion >= latest.CatalogVersion {
		return nil
	}
	_, err := f.history.Upsert(ctx, historyKey, func(stored *history, _ bool) error {
		if stored.CatalogVersion >= latest.CatalogVersion {
			return errUpToDate
		}
		*stored = latest
		return nil
	})
	if errors.Is(err, errUpToDate) {
		return nil
	}
	return err
}

// reconcile brings every device up to date each time the world changes.
func (f *Fleet) reconcile() {
	var graceEnds <-chan time.Time
	for {
		select {
		case <-f.ctx.Done():
			return
		case <-f.usersChanged:
			f.rebuildWorld(true)
		case <-graceEnds:
			f.rebuildWorld(true)
		case <-f.worldChanged:
			w := f.world.Load()
			if graceEnds = nil; !w.expires.IsZero() {
				graceEnds = time.After(time.Until(w.expires))
			}
			for _, e := range f.roster.all() {
				f.reconcileDevice(e, w)
			}
		}
	}
}

func (f *Fleet) reconcileDevice(e *entry, w *world) {
	e.mu.Lock()
	hash, c := e.assignment(w).hash, e.conn
	news, unsent := hash != e.announced, hash != e.report.DesiredHash
	e.announced = hash
	e.mu.Unlock()
	if refusal := standing(e.enrolment.Load(), w.snapshot); c != nil && refusal != nil {
		c.dismiss(refusal)
	} else if c != nil && unsent {
		c.reconcile()
	}
	if news {
		f.changed(e.id)
	}
}

// AwaitAcks waits until every online device has acknowledged what the catalog of this version, or a later one, asks
// of it. It returns the names of those that had not when ctx ended.
func (f *Fleet) AwaitAcks(ctx context.Context, catalogVersion int64) (pending []string) {
	waiting := f.roster.all()
	for {
		w := f.currentWorld()
		waiting = slices.DeleteFunc(waiting, func(e *entry) bool {
			e.mu.Lock()
			defer e.mu.Unlock()
			acked := w.snapshot.Version >= catalogVersion && e.report.DesiredHash == e.assignment(w).hash && e.report.AckedVersion == e.report.DesiredVersion
			return acked || !f.isOnline(e)
		})
		if len(waiting) == 0 || !pause(ctx, 10*time.Millisecond) {
			break
		}
	}
	for _, e := range waiting {
		pending = append(pending, e.name())
	}
	slices.Sort(pending)
	return pending
}

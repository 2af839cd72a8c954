package proxy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"hash/maphash"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// pageBytes is the size at which a list is cut into pages. It is large, since many clients read only the first.
const pageBytes = 8 << 20

// source is a manifest, and a place where it holds.
type source struct {
	offer  *offer
	target string
	// device is empty in the cloud.
	device placement.Device
}

// offering is all that a subject may reach of one MCP. The target that its placement names comes first.
type offering struct {
	mcp     string
	sources []source
}

// survey gathers the manifests of some MCPs, from every place where the viewer may run them. It pins nothing.
func (p *Proxy) survey(ctx context.Context, v viewer, mcps []string, how eagerness) []offering {
	choices := make([][]string, len(mcps))
	for i, mcp := range mcps {
		if mcp == catalog.Edge {
			continue
		}
		placed, _ := v.Placement.Resolve(v.subject, mcp, "") // An ambiguous placement still has its choices.
		if at := slices.Index(placed.Choices, placed.Target); at > 0 {
			placed.Choices[0], placed.Choices[at] = placed.Choices[at], placed.Choices[0]
		}
		if choices[i] = placed.Choices; slices.Contains(placed.Choices, catalog.Cloud) {
			p.cloudManifest(v.version, mcp, how) // All start before any is waited for.
		}
	}
	usable := sync.OnceValue(func() []placement.Device { return p.Fleet.Usable(v.Snapshot, v.subject) })
	eligible := map[string][]placement.Device{}
	offerings := make([]offering, len(mcps))
	for i, mcp := range mcps {
		found := &offerings[i]
		if found.mcp = mcp; mcp == catalog.Edge && p.Provider != nil {
			found.sources = []source{{offer: p.offerOf(mcp, p.Provider.Manifest())}}
		}
		for _, target := range choices[i] {
			if target == catalog.Cloud {
				if offered := p.cloudOffer(ctx, v.version, mcp, how == awaited); offered != nil {
					found.sources = append(found.sources, source{offer: offered, target: target})
				}
				continue
			}
			if _, known := eligible[target]; !known {
				eligible[target] = v.Placement.Eligible(v.subject, target, usable())
				slices.SortFunc(eligible[target], func(a, b placement.Device) int {
					return cmp.Or(a.Enrolled.Compare(b.Enrolled), cmp.Compare(a.ID, b.ID))
				})
			}
			for _, device := range eligible[target] {
				if manifest := p.Fleet.Manifest(device.ID, mcp); manifest != nil {
					found.sources = append(found.sources, source{p.offerOf(mcp, manifest), target, device})
				}
			}
		}
	}
	return offerings
}

// cloudOffer returns a cloud server's manifest, or nil. It waits only while the first probe is young.
func (p *Proxy) cloudOffer(ctx context.Context, v *version, mcp string, wait bool) *offer {
	m, probing, began := p.cloudManifest(v, mcp, cached)
	if wait && probing != nil && m.offer.Load() == nil {
		select {
		case <-probing:
		case <-ctx.Done():
		case <-time.After(time.Until(began.Add(p.Limits.List))):
		}
	}
	return m.offer.Load()
}

// tablesOf returns one list of each source, once each. A server that runs for the session speaks for itself.
func (x *exchange) tablesOf(ctx context.Context, offered offering, l list) (tables []*table) {
	p, v := x.session.proxy, x.session.proxy.current()
	for _, from := range offered.sources {
		t := from.offer.tables[l]
		at := place{target: from.target, route: edgeproto.Route{DeviceID: from.device.ID}}
		if w := p.pool.running(keyOf(x.session, v, offered.mcp, at)); w != nil && w.used.Load() && p.isCurrent(w, v) {
			// Few servers announce changes to their resources.
			w.refreshBriefly(ctx, l, x.client, l == resources && from.offer.hasResources())
			t = w.table(l, from.offer)
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables
}

// isCurrent reports whether a workload runs the recipe that a new one would, on a connection that still stands.
func (p *Proxy) isCurrent(w *workload, v *version) bool {
	if w.key.device == "" {
		return w.digest == v.launches[w.key.mcp]
	}
	route, err := p.Fleet.Check(w.key.device, w.key.mcp)
	return err == nil && w.serves(route)
}

// merge returns the union of tables, or only what is exposed under one name. The first definition of a name wins, and
// two names that are exposed as one are both withheld.
func merge(tables []*table, only string) []*item {
	if len(tables) == 1 && only == "" {
		return tables[0].items
	}
	var union []*item
	first, collided := map[string]*item{}, map[string]bool{}
	for _, t := range tables {
		items := t.items
		if only != "" {
			items = slices.DeleteFunc([]*item{t.exposedAs(only)}, func(it *item) bool { return it == nil })
		}
		for _, it := range items {
			if earlier := first[it.exposed.name]; earlier == nil {
				first[it.exposed.name], union = it, append(union, it)
			} else if earlier.own.name != it.own.name {
				collided[it.exposed.name] = true
			}
		}
	}
	return slices.DeleteFunc(union, func(it *item) bool { return collided[it.exposed.name] })
}

// shown yields the items of some tables that belong in the viewer's list. Where places define a name differently, it
// is the first definition that the lock lets pass, so that one changed device hides nothing that the others serve.
func (p *Proxy) shown(v viewer, mcp string, l list, tables []*table, only string) iter.Seq[*item] {
	return func(yield func(*item) bool) {
		for _, first := range merge(tables, only) {
			name := first.own.name
			if l == templates && !v.view.VisibleTemplate(mcp, name) || l != templates && !v.view.Visible(mcp, lists[l].kind, name) {
				continue
			}
			for _, t := range tables {
				if it := t.byName[name]; it != nil && p.Gate.Reviewed(v.Snapshot, mcp, it.definition(l)) {
					if !yield(it) {
						return
					}
					break
				}
			}
		}
	}
}

func (x *exchange) list(ctx context.Context, l list) (jsontext.Value, error) {
	after, err := readCursor(mcpwire.Get(x.Message.Params, "cursor"))
	if err != nil {
		return nil, err
	}
	p := x.session.proxy
	v := p.viewerOf(x.Principal.User)
	offerings := p.survey(ctx, v, v.mcpsOn(x.Endpoint), awaited)
	x.session.noteListed(x.Endpoint, l, p.fingerprint(v, offerings, l))

	// Only a server that runs, or whose resources are on a device, can keep the list waiting.
	tables := make([][]*table, len(offerings))
	if l == resources || l == templates || len(p.pool.of(x.session)) > 0 {
		var reading sync.WaitGroup
		for i, offered := range offerings {
			reading.Go(func() { tables[i] = x.liveTablesOf(ctx, v, offered, l) })
		}
		reading.Wait()
	} else {
		for i, offered := range offerings {
			tables[i] = x.tablesOf(ctx, offered, l)
		}
	}
	var forms []*form
	for i, offered := range offerings {
		for it := range p.shown(v, offered.mcp, l, tables[i], "") {
			if shown := it.on(x.Endpoint); shown.name > after {
				forms = append(forms, shown)
			}
		}
	}
	slices.SortFunc(forms, func(a, b *form) int { return cmp.Compare(a.name, b.name) })
	return page(lists[l].member, forms), nil
}

// liveTablesOf is tablesOf that also asks a device for its resources, which no manifest holds.
func (x *exchange) liveTablesOf(ctx context.Context, v viewer, offered offering, l list) []*table {
	unlisted := func(from source) bool {
		return from.device.ID != "" && from.offer.hasResources() && len(from.offer.tables[l].items) == 0
	}
	if lists[l].kind == policy.Resource && slices.ContainsFunc(offered.sources, unlisted) && v.view.VisibleTemplate(offered.mcp, "{any}") {
		if at, err := x.foresee(v, offered.mcp); err == nil && at.onDevice() {
			if w, err := x.session.proxy.acquire(x.session, v.version, offered.mcp, at); err == nil {
				defer w.release()
				if w.own[l].Load() == nil && !w.refreshBriefly(ctx, l, x.client, true) {
					return nil
				}
			}
		}
	}
	return x.tablesOf(ctx, offered, l)
}

const cursorPrefix = "after:"

func readCursor(cursor jsontext.Value) (after string, err error) {
	if kind := cursor.Kind(); kind == 0 || kind == 'n' || string(cursor) == `""` {
		return "", nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(mcpwire.String(cursor))
	after, ours := strings.CutPrefix(string(decoded), cursorPrefix)
	if err != nil || !ours {
		return "", mcpwire.Errorf(mcpwire.CodeInvalidParams, "the cursor is not one that this gateway gave: list again without it")
	}
	return after, nil
}

// page returns the first page of forms. Its cursor is a name, so a list that changes between pages repeats nothing.
func page(member string, forms []*form) jsontext.Value {
	count, size := 0, 0
	for ; count < len(forms) && size < pageBytes; count++ {
		size += len(forms[count].definition) + 1
	}
	result := append(mcpwire.AppendQuote(append(make([]byte, 0, size+64), '{'), member), ":["...)
	for _, shown := range forms[:count] {
		result = append(append(result, shown.definition...), ',')
	}
	result = append(bytes.TrimSuffix(result, []byte(",")), ']')
	if count < len(forms) {
		cursor := base64.RawURLEncoding.EncodeToString([]byte(cursorPrefix + forms[count-1].name))
		result = mcpwire.AppendQuote(append(result, `,"nextCursor":`...), cursor)
	}
	return append(result, '}')
}

// fingerprint changes when the manifests or the policy change what a list shows.
func (p *Proxy) fingerprint(v viewer, offerings []offering, l list) (sum uint64) {
	for _, offered := range offerings {
		var tables []*table
		for _, from := range offered.sources {
			if t := from.offer.tables[l]; !slices.Contains(tables, t) {
				tables = append(tables, t)
			}
		}
		salt := maphash.String(hashSeed, offered.mcp) | 1
		for it := range p.shown(v, offered.mcp, l, tables, "") {
			sum += it.hash * salt
		}
		if l == resources && slices.ContainsFunc(offered.sources, func(from source) bool { return from.device.ID != "" && from.offer.hasResources() }) {
			// What a device would list is not known, so any change to the rules or the lock about it counts.
			for _, rule := range v.view.Rules(offered.mcp) {
				sum += maphash.String(hashSeed, rule.Key()) * salt
			}
			sum += govern.TemplatesHash(hashSeed, v.Catalog.Lock[offered.mcp]) * salt
		}
	}
	return sum
}

package proxy

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

// maxAskedDevices bounds the devices that one review asks for the templates of one recipe.
const maxAskedDevices = 16

// Offers returns what some MCPs define, at each place that has said so, the newest recipe first. With an asker, who is
// an admin, servers are asked again and waited for until ctx ends. Without, nothing is started.
func (p *Proxy) Offers(ctx context.Context, mcps []string, asker string) map[string][]govern.ToolSet {
	v := p.current()
	mcps = slices.DeleteFunc(slices.Clone(mcps), func(mcp string) bool { return v.Catalog.MCPs[mcp] == nil })
	var people *policy.Directory
	if asker != "" {
		p.cloud.expire()
		people = v.Policy.Directory(p.Users.Claims())
	}
	places := make([][]govern.ToolSet, len(mcps))
	var gathering sync.WaitGroup
	for i, mcp := range mcps {
		var probing <-chan struct{}
		if asker != "" && runsInCloud(v, people, mcp) {
			_, probing, _ = p.cloudManifest(v, mcp, awaited)
		}
		gathering.Go(func() { places[i] = p.offersOf(ctx, v, mcp, asker, probing) })
	}
	gathering.Wait()
	offers := make(map[string][]govern.ToolSet, len(mcps))
	for i, mcp := range mcps {
		offers[mcp] = places[i]
	}
	return offers
}

func (p *Proxy) offersOf(ctx context.Context, v *version, mcp, asker string, probing <-chan struct{}) (offers []govern.ToolSet) {
	recipes := p.Fleet.Recipes(mcp)
	if len(recipes) == 0 {
		return nil
	}
	onDevices := p.deviceOffers(ctx, mcp, asker)
	if probing != nil {
		select {
		case <-probing:
		case <-ctx.Done():
		}
	}
	if offered := p.cloudOffer(ctx, v, mcp, false); offered != nil {
		offers = append(offers, govern.ToolSet{Place: "the cloud", Recipe: recipes[0], Definitions: offered.definitions(false)})
	}
	offers = append(offers, onDevices...)
	if asker == "" {
		// A running server may have changed a definition, and had it withheld.
		for _, w := range p.pool.matching(func(key workloadKey) bool { return key.mcp == mcp }) {
			running := govern.ToolSet{Place: "a running server", Recipe: w.digest, Partial: true}
			if w.key.device == "" && w.digest == v.launches[mcp] {
				running.Recipe = recipes[0]
			}
			for l := range listCount {
				running.Definitions = append(running.Definitions, definitionsIn(w.own[l].Load(), l, w.key.device != "")...)
			}
			if len(running.Definitions) > 0 {
				offers = append(offers, running)
			}
		}
	}
	offers = slices.DeleteFunc(offers, func(o govern.ToolSet) bool { return !slices.Contains(recipes, o.Recipe) })
	slices.SortStableFunc(offers, func(a, b govern.ToolSet) int {
		return slices.Index(recipes, a.Recipe) - slices.Index(recipes, b.Recipe)
	})
	return offers
}

// deviceOffers returns each distinct manifest once. A manifest has no templates, so with an asker devices are asked for them.
func (p *Proxy) deviceOffers(ctx context.Context, mcp, asker string) (offers []govern.ToolSet) {
	type version struct {
		manifest *upstream.Manifest
		recipe   string
	}
	seen, asked := map[version]bool{}, map[string]int{}
	var answers []chan govern.ToolSet
	for _, device := range p.Fleet.Devices() {
		manifest, recipe := p.Fleet.ManifestAndRecipe(device.ID, mcp)
		if manifest == nil {
			continue
		}
		offered, at := p.offerOf(mcp, manifest), govern.ToolSet{Place: strconv.Quote(device.Name), Recipe: recipe}
		if !seen[version{manifest, recipe}] {
			seen[version{manifest, recipe}] = true
			offers = append(offers, govern.ToolSet{Place: at.Place, Recipe: recipe, Definitions: offered.definitions(true)})
		}
		if !offered.hasResources() {
			continue
		}
		at.Partial, at.TemplatesUnknown = true, true
		route, err := p.Fleet.Check(device.ID, mcp)
		if asker == "" || err != nil || route.Digest != recipe || asked[recipe] == maxAskedDevices {
			offers = append(offers, at)
			continue
		}
		asked[recipe]++
		answer := make(chan govern.ToolSet, 1)
		answers = append(answers, answer)
		go func() {
			route.Subject, route.Session = asker, rand.Text()
			server := p.Fleet.Workload(route, nil)
			if items, err := upstream.List(ctx, server, nil, mcpwire.MethodListTemplates); err == nil {
				at.Definitions, at.TemplatesUnknown = definitionsIn(newTable(mcp, templates, items), templates, true), false
			}
			_ = server.Close() // The device ends the server with its stream.
			answer <- at
		}()
	}
	for _, answer := range answers {
		offers = append(offers, <-answer)
	}
	return offers
}

// definitions returns all of an offer that a lock covers.
func (o *offer) definitions(onDevice bool) []govern.Definition {
	var all []govern.Definition
	for _, part := range o.about {
		if part.Value != nil {
			all = append(all, part)
		}
	}
	for l, t := range o.tables {
		all = append(all, definitionsIn(t, list(l), onDevice)...)
	}
	return all
}

func definitionsIn(t *table, l list, onDevice bool) (all []govern.Definition) {
	if t == nil || lists[l].locked == "" {
		return nil
	}
	for _, it := range t.items {
		definition := it.definition(l)
		definition.Private = onDevice && l == templates
		all = append(all, definition)
	}
	return all
}

// runsInCloud reports whether the configuration means an MCP to run in the cloud for anyone.
func runsInCloud(v *version, people *policy.Directory, mcp string) bool {
	placed := false
	for _, declared := range v.Catalog.Placements {
		if declared.MCP == mcp {
			if placed = true; declared.Target == catalog.Cloud || slices.Contains(declared.Alternatives, catalog.Cloud) {
				return true
			}
		}
	}
	for subject := range people.In(catalog.Audience{Everyone: true}) {
		if !placed || slices.Contains(v.Placement.Choices(subject, mcp), catalog.Cloud) && v.Policy.For(subject).Reaches(mcp) {
			return true
		}
	}
	return false
}

package proxy

import (
	"context"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
)

// DefinitionSets returns what some MCPs define, at each place that has said so, the newest recipe first. With an asker, who is
// an admin, servers are asked again and waited for until ctx ends, those that are each person's own as the asker. Without,
// nothing is started.
func (p *Proxy) DefinitionSets(ctx context.Context, mcps []string, asker string) map[string][]govern.DefinitionSet {
	v := p.Catalog.Current()
	asked := live.Viewer{Snapshot: v, Subject: catalog.Subject{ID: asker}}
	mcps = slices.DeleteFunc(slices.Clone(mcps), func(mcp string) bool { return v.Catalog.MCPs[mcp] == nil })
	people := sync.OnceValue(func() *policy.Directory { return v.Policy.Directory(p.Users.Claims()) })
	onDevices := make([][]govern.DefinitionSet, len(mcps))
	var asking sync.WaitGroup
	for i, mcp := range mcps {
		if route, err := p.router.Cloud.Route(asked, mcp); err == nil && asker != "" && routing.RunsInCloud(v, people(), mcp) {
			asking.Go(func() { p.router.Cloud.Reread(ctx, route, (*manifest.Index).Reviewable) })
		}
		asking.Go(func() { onDevices[i] = p.router.Devices.DefinitionSets(ctx, mcp, asker) })
	}
	asking.Wait()

	all := make(map[string][]govern.DefinitionSet, len(mcps))
	for i, mcp := range mcps {
		recipes := p.Fleet.Recipes(mcp)
		if all[mcp] = nil; len(recipes) == 0 {
			continue
		}
		sets := p.cloudDefinitionSets(ctx, asked, mcp, recipes[0])
		if sets = append(sets, onDevices[i]...); asker == "" {
			sets = append(sets, p.runningDefinitionSets(v, mcp, recipes[0])...)
		}
		all[mcp] = slices.DeleteFunc(sets, func(set govern.DefinitionSet) bool { return !slices.Contains(recipes, set.Recipe) })
		slices.SortStableFunc(all[mcp], func(a, b govern.DefinitionSet) int {
			return slices.Index(recipes, a.Recipe) - slices.Index(recipes, b.Recipe)
		})
	}
	return all
}

// cloudDefinitionSets has what the asker is listed. With no asker, other people's lists show what is withheld from them.
func (p *Proxy) cloudDefinitionSets(ctx context.Context, asker live.Viewer, mcp, recipe string) (sets []govern.DefinitionSet) {
	setOf := func(index *manifest.Index) govern.DefinitionSet {
		return govern.DefinitionSet{Place: "the cloud", Recipe: recipe, Definitions: index.Definitions(false), Partial: !index.Reviewable(), Personal: asker.Personal[mcp]}
	}
	for _, source := range p.router.Cloud.Sources(ctx, asker, catalog.Cloud, []string{mcp}, backend.Cached) {
		sets = append(sets, setOf(source.Index))
	}
	if asker.Subject.ID == "" && asker.Personal[mcp] {
		for _, source := range p.router.Cloud.Seen(mcp) {
			set := setOf(source.Index)
			set.Partial, set.Holder = true, source.User
			sets = append(sets, set)
		}
	}
	return sets
}

// runningDefinitionSets shows where a running server has changed a definition, and had it withheld.
func (p *Proxy) runningDefinitionSets(v *live.Snapshot, mcp, newest string) (sets []govern.DefinitionSet) {
	for _, w := range p.router.Pool.All() {
		if w.MCP != mcp {
			continue
		}
		set := govern.DefinitionSet{Place: "a running server", Recipe: w.Digest, Partial: true, Personal: v.Personal[mcp], Holder: w.User}
		if w.Digest == v.LaunchDigests[mcp] {
			set.Recipe = newest
		}
		for l := range manifest.ListCount {
			set.Definitions = append(set.Definitions, w.Listed(l).Definitions(w.DeviceID != "")...)
		}
		if len(set.Definitions) > 0 {
			sets = append(sets, set)
		}
	}
	return sets
}

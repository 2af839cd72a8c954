package hclspec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var selectorType = cty.Object(map[string]cty.Type{"selector": cty.String, "name": cty.String})

var selectorFunctions = map[string]function.Function{
	string(catalog.SelectSession):     selectorFunction(catalog.SelectSession),
	string(catalog.SelectUserDefault): selectorFunction(catalog.SelectUserDefault),
	string(catalog.SelectNamed):       selectorFunction(catalog.SelectNamed, function.Parameter{Name: "name", Type: cty.String}),
	string(catalog.SelectPool):        selectorFunction(catalog.SelectPool, function.Parameter{Name: "name", Type: cty.String}),
}

func selectorFunction(kind catalog.SelectorKind, params ...function.Parameter) function.Function {
	return function.New(&function.Spec{
		Params: params,
		Type:   function.StaticReturnType(selectorType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			name := append(args, cty.StringVal(""))[0]
			return cty.ObjectVal(map[string]cty.Value{"selector": cty.StringVal(string(kind)), "name": name}), nil
		},
	})
}

func decodeTarget(name string, b *block) {
	if name == catalog.Cloud {
		b.errorAt(b.labelPlace(), `The name "cloud" is reserved`, "That target is built in: it is the gateway's own machine.")
	} else if strings.ContainsAny(name, ",=") {
		b.errorAt(b.labelPlace(), "Invalid name", "A target's name holds no comma or equals sign, so that the Fentaris-Target header can name it.")
	}
	b.require("device")
	b.Catalog.Targets[name] = &catalog.Target{
		Device:      b.selectors("device"),
		Strategy:    choice(b, "strategy", catalog.LeastLoaded, catalog.LeastLoaded, catalog.RoundRobin, catalog.Random),
		OnReconnect: choice(b, "on_reconnect", catalog.ReconnectRestart, catalog.ReconnectRestart, catalog.ReconnectFail),
	}
	pooled := slices.ContainsFunc(b.Catalog.Targets[name].Device, func(s catalog.Selector) bool { return s.Kind == catalog.SelectPool })
	if b.Catalog.Targets[name].Strategy != catalog.LeastLoaded && !pooled && !b.ask("device").failed && !b.ask("strategy").failed {
		b.warnAt(b.place("strategy"), fmt.Sprintf("strategy does nothing for target %q", name), `It chooses among a pool's devices. Add pool("NAME") to device, or leave it out.`)
	}
}

func (b *block) selectors(attribute string) []catalog.Selector {
	const advice = `It must be user_default_device(), session_device(), named_device("NAME"), pool("NAME"), or a list of them.`
	value, ok := b.value(attribute)
	if !ok {
		return nil
	}
	items := []cty.Value{value}
	if isList(value) {
		items = value.AsValueSlice()
	}
	var selectors []catalog.Selector
	for i, item := range items {
		if item.IsNull() || !item.Type().Equals(selectorType) {
			b.invalid(attribute, advice)
			return nil
		}
		kind, name := b.plain(attribute, item.GetAttr("selector")), b.plain(attribute, item.GetAttr("name"))
		maker, known := selectorFunctions[kind]
		switch {
		case !known:
			b.invalid(attribute, advice)
		case len(maker.Params()) == 0:
			name = ""
		case nameProblem(name) != "":
			b.invalid(attribute, "%s", nameProblem(name))
		case kind == string(catalog.SelectPool):
			b.refer("pool", name, b.itemPlace(attribute, i))
		}
		selectors = append(selectors, catalog.Selector{Kind: catalog.SelectorKind(kind), Name: name})
	}
	if len(selectors) == 0 {
		b.invalid(attribute, advice)
	}
	return selectors
}

func decodePool(name string, b *block) { b.Catalog.Pools[name] = b.audience() }

// valuesPerPlacement is the price of each user or group that a placement names.
const valuesPerPlacement = 8

// placementKey is what two placements cannot share.
type placementKey struct {
	mcp   string
	scope catalog.Scope
	name  string
}

func (k placementKey) String() string {
	if k.scope == catalog.ScopeGlobal {
		return fmt.Sprintf("placement of %q for everyone", k.mcp)
	}
	return fmt.Sprintf("placement of %q for %s %q", k.mcp, k.scope, k.name)
}

func decodePlacement(mcp string, b *block) {
	if mcp == catalog.Edge {
		b.errorAt(b.labelPlace(), `The name "edge" is reserved`, "Edge Control runs in the gateway, and has no placement.")
	} else {
		b.refer("mcp", mcp, b.labelPlace())
	}
	b.require("target")
	placement := catalog.Placement{MCP: mcp, Target: b.target("target"), Pos: b.pos()}
	for i, target := range b.names("alternatives") {
		if target != catalog.Cloud {
			b.refer("target", target, b.itemPlace("alternatives", i))
		}
		if target != placement.Target {
			placement.Alternatives = append(placement.Alternatives, target)
		}
	}
	place := func(scope catalog.Scope, name string) {
		key := placementKey{mcp, scope, name}
		if first, ok := b.placed[key]; ok {
			b.duplicate(key.String(), b.place(""), first)
		} else if b.spend(len(placement.Alternatives)+valuesPerPlacement, b.place("")) {
			placement.Scope, placement.Name = scope, name
			b.placed[key], b.Catalog.Placements = b.place(""), append(b.Catalog.Placements, placement)
		}
	}
	audience := b.audience()
	if audience.Everyone {
		place(catalog.ScopeGlobal, "")
	}
	for _, group := range slices.Compact(slices.Sorted(slices.Values(audience.Groups))) {
		place(catalog.ScopeGroup, group)
	}
	for _, user := range slices.Compact(slices.Sorted(slices.Values(audience.Users))) {
		place(catalog.ScopeUser, user)
	}
}

// target reads the name of a target, which may be the cloud.
func (b *block) target(attribute string) string {
	name := b.name(attribute, "")
	if name != catalog.Cloud {
		b.refer("target", name, b.place(attribute))
	}
	return name
}

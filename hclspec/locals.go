package hclspec

import (
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// localSet evaluates locals in the order in which they need each other.
type localSet struct {
	*decoder
	scope   *hcl.EvalContext
	written hclsyntax.Attributes
	values  map[string]cty.Value
	// path holds the locals that are being evaluated, and onPath their places in it.
	path   []string
	onPath map[string]int
}

// maxLocalChain bounds how many locals may wait on each other.
const maxLocalChain = 10_000

// locals returns the object that `local` names.
func (d *decoder) locals(blocks []*hclsyntax.Block, scope *hcl.EvalContext) cty.Value {
	set := localSet{decoder: d, scope: scope, written: hclsyntax.Attributes{}, values: map[string]cty.Value{}, onPath: map[string]int{}}
	for _, syntax := range blocks {
		d.checkLabels(syntax, 0)
		for _, stray := range syntax.Body.Blocks {
			d.errorAt(stray.TypeRange, "Block in locals", "Write it with an equals sign: %s = { … }.", stray.Type)
		}
		for name, local := range syntax.Body.Attributes {
			if d.declare("local", name, local.NameRange, false) {
				set.written[name] = local
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set.written)) {
		set.value(name)
	}
	return cty.ObjectVal(set.values)
}

func (s *localSet) value(name string) cty.Value {
	if value, done := s.values[name]; done {
		return value
	}
	local := s.written[name]
	if start, ok := s.onPath[name]; ok {
		cycle := append(slices.Clone(s.path[start:min(start+20, len(s.path))]), name)
		s.errorAt(local.NameRange, "Cycle in locals", "Each needs the next: local.%s.", strings.Join(cycle, " → local."))
		return cty.DynamicVal
	}
	if len(s.path) >= maxLocalChain {
		s.errorAt(local.NameRange, "Too long a chain of locals", "At most %d locals may each need the next.", maxLocalChain)
		return cty.DynamicVal
	}
	s.onPath[name], s.path = len(s.path), append(s.path, name)
	needs, ok := map[string]cty.Value{}, true
	for _, traversal := range local.Expr.Variables() {
		if traversal.RootName() != "local" {
			continue
		}
		need, named := stepName(traversal, 1)
		switch {
		case !named:
			s.errorAt(traversal.SourceRange(), "Cycle in locals", "A local cannot use all of `local`, which holds itself. Name one, as in local.NAME.")
			ok = false
		case s.written[need] != nil:
			needs[need] = s.value(need)
		default:
			if !s.broken {
				s.unknownMember(need, "local", roots["local"].declare, maps.Keys(s.written), traversal.SourceRange())
			}
			ok = false
		}
	}
	delete(s.onPath, name)
	s.path = s.path[:len(s.path)-1]
	s.values[name] = cty.DynamicVal
	if ok {
		s.values[name], _ = s.evaluate(local, with(s.scope, "local", cty.ObjectVal(needs)))
	}
	return s.values[name]
}

package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// ReadsGroups reports whether the rule's condition depends on the caller's groups.
func (r *Rule) ReadsGroups() bool { return r.when != nil && r.when.readsGroups }

// ReadsTime reports whether the rule's condition depends on the time of the call.
func (r *Rule) ReadsTime() bool { return r.reads("now") }

func (r *Rule) reads(variable string) bool {
	return r.when != nil && slices.Contains(r.when.variables, variable)
}

// WhenFor returns the rule's condition for a caller in these groups: empty if it then always holds, and Never if it
// never does. Equal texts mean equal conditions.
func (r *Rule) WhenFor(groups []string) string {
	if !r.ReadsGroups() {
		return r.When
	}
	const workPerByte = 64 // Past its budget, the condition is shown as it is written.
	variables := maps.Clone(callVariables)
	variables["user"] = userValue(cty.UnknownVal(cty.String), groups)
	f := newFolder(&hcl.EvalContext{Variables: variables, Functions: functions()}, reserveWork+workPerByte*len(r.When))
	f.knowsGroups = true
	text := f.fold(r.when.expr)
	if rest, err := parseCondition(text); err != nil || f.diags.HasErrors() || f.refusal != nil || rest.readsGroups {
		return fmt.Sprintf("%s for groups %q", r.When, groups)
	}
	if text == "true" {
		return ""
	}
	return text
}

// isUser reports whether a variable is this attribute of user.
func isUser(variable hcl.Traversal, attribute string) bool {
	keys := leadingKeys(variable[1:])
	return variable.RootName() == "user" && len(keys) > 0 && keys[0] == attribute
}

func userValue(id cty.Value, groups []string) cty.Value {
	list := cty.ListValEmpty(cty.String)
	if len(groups) > 0 {
		names := make([]cty.Value, len(groups))
		for i, group := range groups {
			names[i] = cty.StringVal(group)
		}
		list = cty.ListVal(names)
	}
	return cty.ObjectVal(map[string]cty.Value{"id": id, "groups": list})
}

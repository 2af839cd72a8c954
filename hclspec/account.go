package hclspec

import (
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// decodeUserValues reads the names of the setup fields that each person fills. It leaves out those that are refused.
func decodeUserValues(b *block, mcp *catalog.MCP) (names []string) {
	const attribute = "user_values"
	for i, name := range b.texts(attribute) {
		at, summary := b.itemPlace(attribute, i), fmt.Sprintf("Invalid user value %q", name)
		switch field, declared := mcp.Recipe.Setup[name]; {
		case !declared:
			b.unknownMember(name, "setup field", roots["setup"].declare, maps.Keys(mcp.Recipe.Setup), at)
		case field.Kind == catalog.FieldFolder || field.Kind == catalog.FieldFile:
			b.errorAt(at, summary, "It is a %s, which in the cloud would be the gateway's. Set it in cloud_values, or place the MCP on a device.", field.Kind)
		case mcp.CloudValues[name] != nil:
			b.errorAt(at, summary, "cloud_values fills it too. Take it out of one of them.")
		default:
			names = append(names, name)
		}
	}
	return names
}

// checkPersonal keeps what differs by person from choosing where a call goes or what is run. The key is that of a map's entry.
func (l launch) checkPersonal(attribute, key string, part catalog.Part, at hcl.Range) {
	what := "user.id"
	if part.User == "" {
		if !l.userValues[part.Setup] {
			return
		}
		what = fmt.Sprintf("setup.%s, which is in user_values,", part.Setup)
	}
	switch {
	case attribute != "headers" && attribute != "env":
		l.errorAt(at, "A person's own value cannot stand in "+attribute,
			"It could choose what the gateway runs or reaches, so %s stands only in headers and env. Pass it there.", what)
	case attribute == "headers" && strings.EqualFold(key, "Host"):
		l.errorAt(at, "A person's own value cannot stand in the Host header",
			"It could choose which server answers, so %s needs another header.", what)
	}
}

// checkPerPerson holds an MCP's settings against what it does for each person.
func checkPerPerson(b *block, mcp *catalog.MCP, holes map[catalog.Part]hcl.Range) {
	if mcp.Isolation == catalog.IsolateShared && mcp.Personal() {
		b.invalid("isolation", `With a sign-in, user_values or user.id, a shared server would act for everyone as one person. Write "user", or leave it out.`)
	}
	for _, name := range mcp.UserValues {
		if _, used := holes[catalog.Part{Setup: name}]; !used && b.errors+b.unknowns == 0 {
			b.warnAt(b.place("user_values"), fmt.Sprintf("The user value %q is never used", name),
				"Each person would be asked for it to no end. Use setup.%s in headers or env, or take it out.", name)
		}
	}
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

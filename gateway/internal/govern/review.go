package govern

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// DefinitionSet is what an MCP defines at one place.
type DefinitionSet struct {
	// Place is "the cloud", "a running server", or a device's quoted name.
	Place string
	// Recipe is the digest of the recipe that runs there.
	Recipe      string
	Definitions []Definition
	// Partial is set when it only adds to a manifest, and TemplatesUnknown when the place may have templates that it
	// has not listed.
	Partial, TemplatesUnknown bool
	// Personal is set when one person's account listed it. Others may see more, and its words may be about that person.
	Personal bool
	// Holder is that person, if it is not the one who asks.
	Holder string
}

// variant is one wording of a definition, and the first place that has it.
type variant struct {
	Definition
	entry    catalog.LockedTool
	place    string
	personal bool
	holder   string
}

func (v variant) is(digest string) bool { return digest == v.entry.Digest }

// key is what a lock files it under.
func (v variant) key() string {
	if v.Private {
		return privateKey(v.Name)
	}
	return validUTF8(v.Name)
}

// version is what all the places that run one recipe define.
type version struct {
	recipe string
	// names has the variants of each kind and name. Places that agree give one.
	names                              [][]variant
	listed, templatesUnknown, personal bool
}

// versionsOf groups tool sets by recipe, and keeps their order.
func versionsOf(sets []DefinitionSet) (versions []*version) {
	type name struct {
		recipe, name string
		kind         Kind
	}
	index := map[name]int{}
	for _, set := range sets {
		if len(versions) == 0 || versions[len(versions)-1].recipe != set.Recipe {
			versions = append(versions, &version{recipe: set.Recipe})
		}
		v := versions[len(versions)-1]
		v.listed, v.templatesUnknown = v.listed || !set.Partial, v.templatesUnknown || set.TemplatesUnknown
		v.personal = v.personal || set.Personal
		for _, d := range set.Definitions {
			found, key := variant{d, d.entry(), set.Place, set.Personal, set.Holder}, name{set.Recipe, d.Name, d.Kind}
			if i, seen := index[key]; !seen {
				index[key], v.names = len(v.names), append(v.names, []variant{found})
			} else if !slices.ContainsFunc(v.names[i], func(other variant) bool { return found.is(other.entry.Digest) }) {
				v.names[i] = append(v.names[i], found)
			}
		}
	}
	return versions
}

// Withheld lists the definitions that a lock keeps from clients, without the words of the private ones.
func Withheld(lock map[string]catalog.LockedMCP, sets map[string][]DefinitionSet) (changes []adminapi.ToolChange) {
	for mcp, locked := range lock {
		r := reviewer{mcp: mcp, before: locked}
		for i, v := range versionsOf(sets[mcp]) {
			if i == 0 {
				v.recipe = "" // A change names only an earlier recipe.
			}
			for _, variants := range v.names {
				if covers(locked, variants[0].Kind) {
					r.reportNew(variants, v.recipe, "")
				}
			}
		}
		changes = append(changes, r.changes...)
	}
	return sorted(changes)
}

// Review compares what each MCP defines, the newest recipe first, with a lock. One device must not get its own words
// reviewed for all: so the places that run one recipe must agree, and an earlier recipe only keeps what it had.
func Review(lock map[string]catalog.LockedMCP, sets map[string][]DefinitionSet, showPrivate bool) adminapi.ToolReview {
	review := adminapi.ToolReview{Lock: map[string]catalog.LockedMCP{}, Unknown: map[string]string{}}
	for mcp, places := range sets {
		before, wasLocked := lock[mcp]
		r := reviewer{mcp: mcp, before: before, wasLocked: wasLocked, showPrivate: showPrivate}
		r.review(slices.DeleteFunc(versionsOf(places), func(v *version) bool { return !v.listed }))
		if slices.ContainsFunc(places, func(set DefinitionSet) bool { return set.TemplatesUnknown }) {
			review.Unasked = append(review.Unasked, mcp)
		}
		for _, change := range r.changes {
			if wasLocked && !covers(before, Kind(change.Kind)) {
				review.Uncovered = append(review.Uncovered, change)
			} else {
				review.Changes = append(review.Changes, change)
			}
		}
		if r.unsettled != "" {
			review.Unknown[mcp], r.after = r.unsettled, before
		}
		if r.unsettled == "" || wasLocked {
			review.Lock[mcp] = r.after
		}
	}
	review.Changes, review.Uncovered = sorted(review.Changes), sorted(review.Uncovered)
	slices.Sort(review.Unasked)
	return review
}

// reviewer works out the next entry of one MCP, and how it differs from the last.
type reviewer struct {
	mcp                    string
	before, after          catalog.LockedMCP
	wasLocked, showPrivate bool

	changes []adminapi.ToolChange
	// unsettled says why the entry must stay as it was.
	unsettled string
}

func (r *reviewer) review(versions []*version) {
	if len(versions) == 0 {
		r.unsettled = "no server or device has listed its tools yet"
		return
	}
	r.after = catalog.LockedMCP{Complete: true, Tools: map[string]catalog.LockedTool{}}
	r.reviewNewest(versions[0])
	for _, v := range versions[1:] {
		r.reviewEarlier(v)
	}
	for recipe, earlier := range r.before.Earlier {
		for _, kind := range kinds {
			for key, entry := range *entries(&earlier, kind) {
				if _, kept := reviewedAs(r.after, Definition{Kind: kind, Name: key}, func(digest string) bool { return digest == entry.Digest }); !kept {
					r.changes = append(r.changes, adminapi.ToolChange{MCP: r.mcp, Kind: string(kind), Tool: key, Change: "removed", Earlier: recipe})
				}
			}
		}
	}
}

func (r *reviewer) reviewNewest(v *version) {
	defined := map[Kind]map[string]bool{Tool: {}, Prompt: {}, Template: {}, Server: {}}
	for _, variants := range v.names {
		first := variants[0]
		old, key, wasLocked := entryOf(r.before, first.Definition)
		defined[first.Kind][key] = true
		if len(variants) > 1 {
			dispute := disputeOf(variants)
			if first.Kind == Tool {
				r.unsettled = dispute
			}
			r.reportNew(variants, "", dispute)
			if wasLocked {
				put(&r.after, first.Kind, key, old)
			}
			continue
		}
		if !first.is(old.Digest) {
			r.report(first, "", "")
		}
		put(&r.after, first.Kind, first.key(), first.entry)
	}
	for _, kind := range kinds {
		for key, old := range *entries(&r.before, kind) {
			if (v.personal || kind == Template && v.templatesUnknown) && !defined[kind][key] {
				put(&r.after, kind, key, old)
			} else if !defined[kind][key] {
				r.changes = append(r.changes, adminapi.ToolChange{MCP: r.mcp, Kind: string(kind), Tool: key, Change: "removed"})
			}
		}
	}
}

func (r *reviewer) reviewEarlier(v *version) {
	var kept catalog.LockedMCP
	if v.templatesUnknown {
		// What was reviewed stays while a device that may have it cannot be asked.
		for _, source := range []catalog.LockedMCP{r.before, r.before.Earlier[v.recipe]} {
			for key, entry := range source.Templates {
				if r.after.Templates[key].Digest != entry.Digest {
					put(&kept, Template, key, entry)
				}
			}
		}
	}
	for _, variants := range v.names {
		for _, found := range variants {
			if entry, _, held := entryOf(r.after, found.Definition); held && found.is(entry.Digest) {
				continue
			}
			switch entry, reviewed := reviewedAs(r.before, found.Definition, found.is); {
			case reviewed:
				put(&kept, found.Kind, found.key(), entry)
			case r.wasLocked && covers(r.before, found.Kind):
				r.report(found, v.recipe, "an earlier recipe keeps only what was reviewed before, so that device must upgrade")
			case len(variants) > 1:
				r.report(found, v.recipe, disputeOf(variants))
			default:
				r.report(found, v.recipe, "")
				put(&kept, found.Kind, found.key(), found.entry)
			}
		}
	}
	if len(kept.Tools)+len(kept.Prompts)+len(kept.Templates)+len(kept.Server) > 0 {
		if r.after.Earlier == nil {
			r.after.Earlier = map[string]catalog.LockedMCP{}
		}
		r.after.Earlier[v.recipe] = kept
	}
}

func disputeOf(variants []variant) string {
	name := fmt.Sprintf("%q", variants[0].Name)
	if variants[0].Kind != Tool {
		name = "it" // The change has its name, if that may be shown.
	}
	return fmt.Sprintf("%s and %s define %s differently", variants[0].place, variants[1].place, name)
}

func put(locked *catalog.LockedMCP, kind Kind, key string, entry catalog.LockedTool) {
	held := entries(locked, kind)
	if *held == nil {
		*held = map[string]catalog.LockedTool{}
	}
	(*held)[key] = entry
}

// reportNew reports the first variant that no version in the lock holds.
func (r *reviewer) reportNew(variants []variant, earlier, refused string) {
	for _, v := range variants {
		if _, reviewed := reviewedAs(r.before, v.Definition, v.is); !reviewed {
			r.report(v, earlier, refused)
			return
		}
	}
}

// report notes how a variant differs from the newest version in the lock.
func (r *reviewer) report(v variant, earlier, refused string) {
	change := adminapi.ToolChange{MCP: r.mcp, Kind: string(v.Kind), Tool: v.key(), Change: "added", Place: v.place, Earlier: earlier, Refused: refused}
	if v.holder != "" && refused == "" {
		change.Refused = "it was listed to someone's own account: as an admin, run `fentaris lock --as user:" + v.holder + "`"
	}
	if old, _, wasLocked := entryOf(r.before, v.Definition); wasLocked {
		change.Change, change.LockedDescription = "changed", old.Description
		if v.Value.Kind() == '{' {
			change.Members = changedMembers(old, v.entry)
		}
	}
	if !v.Private && !v.personal || r.showPrivate {
		v.Private = false
		change.Tool, change.Description = validUTF8(v.Name), v.Definition.entry().Description
		// Broken Unicode becomes U+FFFD, so that it cannot keep the rest from the reviewer.
		shown := v.Value.Clone()
		if err := shown.Format(jsontext.AllowInvalidUTF8(true)); err == nil && shown.IsValid() {
			change.Definition = shown
		}
	}
	r.changes = append(r.changes, change)
}

func changedMembers(old, now catalog.LockedTool) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Members)), maps.Keys(now.Members))
	names = slices.DeleteFunc(names, func(name string) bool { return old.Members[name] == now.Members[name] })
	if old.Description != now.Description {
		names = append(names, "description")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func sorted(changes []adminapi.ToolChange) []adminapi.ToolChange {
	slices.SortStableFunc(changes, func(a, b adminapi.ToolChange) int {
		return cmp.Or(strings.Compare(a.MCP, b.MCP), slices.Index(kinds, Kind(a.Kind))-slices.Index(kinds, Kind(b.Kind)),
			strings.Compare(a.Tool, b.Tool), strings.Compare(a.Earlier, b.Earlier))
	})
	return changes
}

package consent

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

const dataLabel = "Data"

// Review describes a recipe to the owner, and compares it with the last one agreed to.
func (s Store) Review(record Record, recipe catalog.Recipe) adapter.Review {
	review := adapter.Review{MCP: record.MCP, Digest: recipe.Digest(), Terms: terms(recipe), Fields: Fields(recipe), Denied: record.Denied}
	review.NeedsConsent = !record.Agreed(review.Digest)
	if last, ok := record.Last(); ok && review.NeedsConsent {
		review.Changes = changes(terms(last), review.Terms)
		for _, need := range install.NeedsOf(record.MCP, recipe) {
			review.Changes = append(review.Changes, install.PackageChanges(need.Name, last.Installs[need.Name], need.Recipe)...)
		}
	}
	_, err := s.Resolve(record, recipe)
	review.NeedsSetup = review.NeedsConsent || err != nil
	// Values carry over, so the owner must see which folder a new recipe would get.
	for i, term := range review.Terms {
		if term.Label == dataLabel {
			review.Terms[i].Text += " (" + s.DataDir(record.MCP) + ")"
		}
		for name, value := range record.Values {
			if field := recipe.Setup[name]; term.Label == fieldLabel(name, field) && value.Kind == field.Kind && isPath(field) {
				review.Terms[i].Text += " (now " + strings.Join(value.Values, ", ") + ")"
			}
		}
	}
	return review
}

// Fields returns the names of a recipe's fields: first what it may touch, last what has a default.
func Fields(recipe catalog.Recipe) []string {
	rank := func(name string) int {
		switch field := recipe.Setup[name]; {
		case isPath(field):
			return 0
		case field.Default == nil:
			return 1
		}
		return 2
	}
	return slices.SortedFunc(maps.Keys(recipe.Setup), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

// terms covers all that a recipe's digest does, so that no change goes unshown. Each label occurs once.
func terms(recipe catalog.Recipe) []adapter.Term {
	var list []adapter.Term
	add := func(label, text string) { list = append(list, adapter.Term{Label: label, Text: text}) }
	each := func(label string, templates map[string]catalog.Template) {
		for _, name := range slices.Sorted(maps.Keys(templates)) {
			add(label+" "+name, word(templates[name]))
		}
	}
	if stdio := recipe.Stdio; stdio != nil {
		words := []string{word(stdio.Command)}
		for _, arg := range stdio.Args {
			words = append(words, word(arg))
		}
		add("Runs", strings.Join(words, " "))
		if len(stdio.Cwd) > 0 {
			add("Starts in", word(stdio.Cwd))
		}
		each("Variable", stdio.Env)
	}
	if recipe.HTTP != nil {
		add("Connects to", word(recipe.HTTP.URL))
		if recipe.HTTP.Transport == catalog.TransportSSE {
			add("Transport", "HTTP+SSE, over a connection that stays open")
		}
		each("Header", recipe.HTTP.Headers)
		list = append(list, oauthTerms(recipe)...)
	}
	for _, name := range slices.Sorted(maps.Keys(recipe.Installs)) {
		list = append(list, install.Terms(name, recipe.Installs[name])...)
	}
	for _, name := range Fields(recipe) {
		add(fieldLabel(name, recipe.Setup[name]), fieldTerm(recipe.Setup[name]))
	}
	if recipe.KeepsData() {
		add(dataLabel, "keeps files in a private folder until this device leaves")
	}
	if len(recipe.Sandbox.Read) > 0 {
		words := make([]string, len(recipe.Sandbox.Read))
		for i, path := range recipe.Sandbox.Read {
			words[i] = word(catalog.Text(path))
		}
		add("Also reads", strings.Join(words, " "))
	}
	switch {
	case recipe.OAuth() != nil:
		add("Network", "reaches that address and the provider from this machine, inside your network")
	case recipe.HTTP != nil:
		add("Network", "reaches that address from this machine, inside your network")
	case recipe.Sandbox.NoNetwork:
		add("Network", "none")
	case recipe.Sandbox.NoHosts:
		add("Network", "reaches no host")
	case recipe.Sandbox.FiltersHosts():
		add("Network", "reaches only the hosts that are listed")
	default:
		add("Network", "may reach the internet, your network and this machine's own services")
	}
	return append(list, strictTerms(recipe.Sandbox)...)
}

func fieldLabel(name string, field catalog.Field) string {
	switch field.Kind {
	case catalog.FieldFolder:
		return "Folder " + name
	case catalog.FieldFile:
		return "File " + name
	case catalog.FieldSecret:
		return "Secret " + name
	}
	return "Setting " + name
}

func fieldTerm(field catalog.Field) string {
	verb := "reads"
	if field.Access == catalog.ReadWrite {
		verb = "reads, changes and deletes"
	}
	text := "any text"
	switch field.Kind {
	case catalog.FieldFolder:
		if field.Multiple {
			return verb + " anything in the folders you choose"
		}
		return verb + " anything in the folder you choose"
	case catalog.FieldFile:
		return strings.Replace(verb, ", changes and deletes", " and changes", 1) + " the file you choose"
	case catalog.FieldSecret:
		return "is given to this server, and never to the gateway"
	case catalog.FieldBoolean:
		text = "yes or no"
	case catalog.FieldNumber:
		text = "a number"
		if field.Min != "" {
			text += ", at least " + field.Min
		}
		if field.Max != "" {
			text += ", at most " + field.Max
		}
	case catalog.FieldSelect:
		text = "one of " + strings.Join(field.Options, ", ")
	}
	if field.Default != nil {
		text += fmt.Sprintf(" (default %q)", *field.Default)
	}
	return text
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./~${}-]+$`)

// word shows a template as one word, quoted where its edges or its characters could be misread.
func word(template catalog.Template) string {
	text := template.String()
	if plainWord.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

func changes(before, after []adapter.Term) []adapter.Change {
	old := map[string]string{}
	for _, term := range before {
		old[term.Label] = term.Text
	}
	var list []adapter.Change
	for _, term := range after {
		if old[term.Label] != term.Text {
			list = append(list, adapter.Change{Label: term.Label, Before: old[term.Label], After: term.Text})
		}
		delete(old, term.Label)
	}
	for _, term := range before {
		if _, gone := old[term.Label]; gone {
			list = append(list, adapter.Change{Label: term.Label, Before: term.Text})
		}
	}
	return list
}

package catalog

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Template is a string with holes that are filled at launch. No two parts in a row are text, and no text is empty.
type Template []Part

// Part is literal text or one reference.
type Part struct {
	Text   string `json:"text,omitzero"`
	Setup  string `json:"setup,omitzero"`
	Secret string `json:"secret,omitzero"`
	// Install and Output together name a declared output of an installation.
	Install string `json:"install,omitzero"`
	Output  string `json:"output,omitzero"`
	// Path names a folder that is made for the server where it runs.
	Path Path `json:"path,omitzero"`
	// User names something about the user for whom a cloud server runs.
	User UserField `json:"user,omitzero"`
}

// Path is a member of `path` in a recipe.
type Path string

// PathData is a private folder of the MCP that outlasts its processes and its recipes.
const PathData Path = "data"

// Text returns the template that holds only s.
func Text(s string) Template {
	if s == "" {
		return nil
	}
	return Template{{Text: s}}
}

// String shows the part as it is written inside an HCL string.
func (p Part) String() string {
	switch {
	case p.Setup != "":
		return "${setup." + p.Setup + "}"
	case p.Secret != "":
		return "${secret." + p.Secret + "}"
	case p.Install != "":
		return "${install." + p.Install + "." + p.Output + "}"
	case p.Path != "":
		return "${path." + string(p.Path) + "}"
	case p.User != "":
		return "${user." + string(p.User) + "}"
	}
	return strings.ReplaceAll(p.Text, "${", "$${")
}

// String shows the template as it is written inside an HCL string.
func (t Template) String() string {
	var b strings.Builder
	for _, part := range t {
		b.WriteString(part.String())
	}
	return b.String()
}

// Resolver gives the values of a reference: one, or any number for a field that takes several folders.
type Resolver func(reference Part) ([]string, error)

// Expand fills the template's holes. Each reference must have exactly one value.
func (t Template) Expand(resolve Resolver) (string, error) {
	var b strings.Builder
	for _, part := range t {
		if part.Text != "" {
			b.WriteString(part.Text)
			continue
		}
		values, err := resolve(part)
		if err != nil {
			return "", err
		}
		if len(values) != 1 {
			return "", fmt.Errorf("%s has %d values where one is needed: give it an argument of its own", part, len(values))
		}
		b.WriteString(values[0])
	}
	return b.String(), nil
}

// Launch is a recipe with every hole filled. It holds secrets and granted paths: never log or store it.
type Launch struct {
	Command string
	Args    []string
	Env     map[string]string
	Cwd     string
	// URL is set for an HTTP server, Command otherwise.
	URL     string
	Headers map[string]string
	// Transport is empty for Streamable HTTP.
	Transport Transport
}

// Expand fills the recipe's holes. An argument that is one reference becomes one argument for each of its values.
func (r Recipe) Expand(resolve Resolver) (Launch, error) {
	var failure error
	one := func(t Template) string {
		if failure != nil {
			return ""
		}
		var value string
		value, failure = t.Expand(resolve)
		return value
	}
	each := func(templates map[string]Template) map[string]string {
		values := make(map[string]string, len(templates))
		for _, name := range slices.Sorted(maps.Keys(templates)) {
			values[name] = one(templates[name])
		}
		return values
	}
	if r.HTTP != nil {
		launch := Launch{URL: one(r.HTTP.URL), Headers: each(r.HTTP.Headers), Transport: r.HTTP.Transport}
		return launch, failure
	}
	launch := Launch{Command: one(r.Stdio.Command), Env: each(r.Stdio.Env), Cwd: one(r.Stdio.Cwd)}
	for _, arg := range r.Stdio.Args {
		if len(arg) != 1 || arg[0].Text != "" {
			launch.Args = append(launch.Args, one(arg))
			continue
		}
		values, err := resolve(arg[0])
		if err != nil {
			return Launch{}, err
		}
		launch.Args = append(launch.Args, values...)
	}
	return launch, failure
}

// References yields every hole of the recipe, in no fixed order and with repeats.
func (r Recipe) References() iter.Seq[Part] {
	var templates []Template
	if r.Stdio != nil {
		templates = slices.AppendSeq(append(templates, r.Stdio.Command, r.Stdio.Cwd), maps.Values(r.Stdio.Env))
		templates = append(templates, r.Stdio.Args...)
	}
	if r.HTTP != nil {
		templates = slices.AppendSeq(append(templates, r.HTTP.URL), maps.Values(r.HTTP.Headers))
	}
	if oauth := r.OAuth(); oauth != nil {
		templates = append(templates, oauth.ClientSecret)
	}
	return func(yield func(Part) bool) {
		for _, part := range slices.Concat(templates...) {
			if (part.Text == "" || part != Part{Text: part.Text}) && !yield(part) {
				return
			}
		}
	}
}

// KeepsData reports whether the recipe uses path.data.
func (r Recipe) KeepsData() bool {
	for part := range r.References() {
		if part.Path == PathData {
			return true
		}
	}
	return false
}

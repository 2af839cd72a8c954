package clientconfig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/text/unicode/norm"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var (
	notInWord = lazyRegexp(`[^a-z0-9]+`)
	accents   = lazyRegexp(`\pM`)
)

// output is the name of an installation's one output.
const output = "server"

// recipe writes the blocks of one server.
type recipe struct {
	*writer
	mcp    string
	server *server
	// references holds the HCL that stands for each input.
	references map[*input]string
	// fields and secrets are the declarations that those refer to.
	fields, secrets []string
}

func (r *recipe) write() {
	s := r.server
	r.references[dataFolder], r.references[npmLauncher] = "path.data", "local.npm_launcher"
	fieldNames := names{}
	for _, in := range s.fields() {
		// In the cloud there is no one to ask, so what has no default comes from the gateway's environment.
		if s.onDevice() || in.Default != nil {
			r.declareField(fieldNames.take(identifier(in.hint, "value"), "_"), in)
		} else {
			r.declareSecret(in)
		}
	}
	if s.install != nil {
		r.writeInstall(s.install)
	}
	r.print("mcp %q {", r.mcp)
	if s.description != "" {
		r.print("description = %s", quote(s.description))
	}
	if s.timeout > 0 {
		r.print("call_timeout = %q", duration(s.timeout))
	}
	if s.description != "" || s.timeout > 0 {
		r.print("")
	}
	r.writeLaunch()
	if len(r.fields) > 0 {
		r.print("\nsetup {\n%s\n}", strings.Join(r.fields, "\n"))
	}
	if s.sandbox.noNetwork {
		r.print("\nsandbox { network = false }")
	} else if len(s.sandbox.hosts) > 0 {
		r.print("\nsandbox { hosts = %s }", quoteAll(s.sandbox.hosts))
	}
	r.print("}\n")
	if len(r.secrets) > 0 {
		r.print("%s\n", strings.Join(r.secrets, "\n"))
	}
	if s.onDevice() {
		r.usesDevice = true
		r.print("placement %q { target = %q }\n", r.mcp, deviceTarget)
	}
}

func (r *recipe) writeLaunch() {
	s := r.server
	if s.isRemote() {
		r.print("http {\nurl = %s", r.expression(s.url))
		if s.sse {
			r.print(`transport = "sse"`)
		}
		r.writePairs("headers", s.headers)
		if s.signIn.on {
			r.writeOAuth(s.signIn)
		}
		r.print("}")
		return
	}
	r.print("stdio {\ncommand = %s", r.expression(s.command))
	var args []string
	for _, arg := range s.args {
		args = append(args, r.expression(arg))
	}
	if len(args) > 0 {
		r.print("args = [%s]", strings.Join(args, ", "))
	}
	if s.cwd.text != "" {
		r.print("cwd = %s", r.expression(s.cwd))
	}
	r.writePairs("env", s.env)
	r.print("}")
}

func (r *recipe) writeOAuth(o signIn) {
	attributes := slices.Concat(
		attributeIf(o.clientID != "", "client_id", quote(o.clientID)),
		attributeIf(o.clientSecret.text != "", "client_secret", r.expression(o.clientSecret)),
		attributeIf(len(o.scopes) > 0, "scopes", quoteAll(o.scopes)),
		attributeIf(o.issuer != "", "issuer", quote(o.issuer)),
		attributeIf(o.authorizeURL != "", "authorize_url", quote(o.authorizeURL)),
		attributeIf(o.tokenURL != "", "token_url", quote(o.tokenURL)),
		attributeIf(len(o.audiences) > 0, "authorize_params", "{ audience = "+quote(strings.Join(o.audiences, " "))+" }"),
	)
	r.print("\noauth %s", body(attributes))
}

func (r *recipe) writePairs(attribute string, values pairs) {
	if len(values) == 0 {
		return
	}
	r.print("%s = {", attribute)
	for _, p := range slices.SortedFunc(slices.Values(values), func(a, b pair) int { return strings.Compare(a.name, b.name) }) {
		key := p.name
		if !hclsyntax.ValidIdentifier(key) || slices.Contains([]string{"for", "null", "true", "false"}, key) {
			key = quote(key)
		}
		r.print("%s = %s", key, r.expression(p.value))
	}
	r.print("}")
}

func (r *recipe) writeInstall(install *catalog.Install) {
	name := r.installNames.take(identifier(r.mcp, "mcp"), "_")
	r.references[installed] = "install." + name + "." + output
	r.print("install %q {", name)
	optional := func(attribute, text string) {
		if text != "" {
			r.print("%s = %s", attribute, quote(text))
		}
	}
	switch {
	case install.NodePackage != nil:
		r.usesLauncher = true
		r.print("node_package {\npackage = %s\nversion = %s", quote(install.NodePackage.Package), quote(install.NodePackage.Version))
		optional("registry", install.NodePackage.Registry)
	case install.Python != nil:
		r.print("python {\npackage = %s\nversion = %s", quote(install.Python.Package), quote(install.Python.Version))
		optional("index", install.Python.Index)
		if len(install.Python.Extras) > 0 {
			r.print("extras = %s", quoteAll(install.Python.Extras))
		}
	default:
		r.print("container {\nimage = %s", quote(install.Container.Image))
	}
	r.print("}\n%s\n}\n", block("output", output, attributeIf(install.Outputs[output] != "", "path", quote(install.Outputs[output]))))
}

func (r *recipe) declareField(name string, in *input) {
	fallback := ""
	if in.Default != nil {
		if fallback = quote(*in.Default); in.Kind == catalog.FieldBoolean || in.Kind == catalog.FieldNumber {
			fallback = *in.Default
		}
	}
	r.references[in] = "setup." + name
	r.fields = append(r.fields, block(string(in.Kind), name, slices.Concat(
		attributeIf(in.Description != "", "description", quote(in.Description)),
		attributeIf(in.isPath(), "access", quote(string(in.Access))),
		attributeIf(in.Multiple, "multiple", "true"),
		attributeIf(in.Kind == catalog.FieldSelect, "options", quoteAll(in.Options)),
		attributeIf(fallback != "", "default", fallback),
		attributeIf(isNumber(in.Min), "min", in.Min),
		attributeIf(isNumber(in.Max), "max", in.Max),
	)))
	if in.path != "" {
		r.Grants = append(r.Grants, Grant{r.mcp, name, in.path})
	}
}

func (r *recipe) declareSecret(in *input) {
	name := r.secretNames.take(identifier(r.mcp, "mcp")+"_"+identifier(in.hint, "value"), "_")
	variable := cmp.Or(in.variable, strings.ToUpper(name))
	r.references[in] = "secret." + name
	r.secrets = append(r.secrets, fmt.Sprintf("secret %q { env = %s }", name, quote(variable)))
	details := ""
	if in.Description != "" {
		details = " " + strings.TrimSuffix(in.Description, ".") + "."
	}
	if len(in.Options) > 0 {
		details += " It is one of " + listed(in.Options) + "."
	}
	r.note("%q needs %s in the gateway's environment.%s", r.mcp, variable, details)
}

// expression writes a value as one HCL expression.
func (r *recipe) expression(v value) string {
	if v.text == hole {
		return r.references[v.inputs[0]]
	}
	var all strings.Builder
	for i, text := range strings.Split(v.text, hole) {
		quoted := quote(text)
		quoted = quoted[1 : len(quoted)-1]
		if i < len(v.inputs) {
			rest := strings.TrimRight(quoted, "$") // "$${" would be an escape.
			quoted = rest + strings.Repeat(`${"$"}`, len(quoted)-len(rest)) + "${" + r.references[v.inputs[i]] + "}"
		}
		all.WriteString(quoted)
	}
	return `"` + all.String() + `"`
}

func attributeIf(wanted bool, name, expression string) []string {
	if !wanted {
		return nil
	}
	return []string{name + " = " + expression}
}

func block(kind, label string, attributes []string) string {
	return fmt.Sprintf("%s %q %s", kind, label, body(attributes))
}

func body(attributes []string) string {
	if len(attributes) > 1 {
		return "{\n" + strings.Join(attributes, "\n") + "\n}"
	}
	return "{" + strings.Join(attributes, "") + "}"
}

// identifier makes a name of a hint. One that would be empty or start with a digit starts with filler.
func identifier(hint, filler string) string {
	word := notInWord().ReplaceAllString(accents().ReplaceAllString(norm.NFD.String(strings.ToLower(hint)), ""), "_")
	word = strings.Trim(word[:min(len(word), 48)], "_")
	if word == "" || word[0] <= '9' {
		return strings.TrimSuffix(filler+"_"+word, "_")
	}
	return word
}

func duration(d time.Duration) string {
	switch {
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d%time.Second == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return fmt.Sprintf("%dms", d/time.Millisecond)
}

package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/fentaris/fentaris-go/config"
)

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+|_{2,}`)
	notInWord = regexp.MustCompile(`[^a-z0-9]+`)
	localURL  = regexp.MustCompile(`(?i)^https?://([^/@]*@)?(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1\])([:/?]|$)`)
	// ownPath is an argument that names a place on the machine that the list came from.
	ownPath = regexp.MustCompile(`^(-[\w-]+=)?(/|~|\.\.?(/|$)|[A-Za-z]:[/\\])`)
)

const deviceTarget = "own-device"

type converter struct {
	inputs                map[string]input
	mcpNames, secretNames names
	out                   strings.Builder
	notes                 []string
}

// names hands out names that differ.
type names map[string]bool

func (n names) take(wanted, separator string) string {
	name := wanted
	for i := 2; n[name]; i++ {
		name = wanted + separator + strconv.Itoa(i)
	}
	n[name] = true
	return name
}

func (c *converter) convert(servers []server) (Import, error) {
	var imported []string
	devices := false
	for _, s := range servers {
		s.URL = cmp.Or(s.URL, s.ServerURL)
		if why := cmp.Or(s.unusable(), c.invalid(s)); why != "" {
			c.note("Left out %q: %s.", s.name, why)
			continue
		}
		name := cmp.Or(strings.Trim(notInName.ReplaceAllString(s.name, "-"), "-_"), "server")
		if name = c.mcpNames.take(name[:min(len(name), 64)], "-"); name != s.name {
			c.note("%q is now named %q.", s.name, name)
		}
		onDevice := c.write(name, s)
		imported, devices = append(imported, name), devices || onDevice
	}
	if len(imported) == 0 {
		return Import{}, errors.New("none of its servers can be used. " + strings.Join(c.notes, " "))
	}
	if devices {
		fmt.Fprintf(&c.out, "# What ran on your machine now runs on the device of whoever calls it.\ntarget %q { device = user_default_device() }\n\n", deviceTarget)
	}
	c.out.WriteString("# This lets every user of the gateway use all of each server. Narrow it with groups, users and tools.\npolicy \"imported\" {\n")
	for _, name := range imported {
		fmt.Fprintf(&c.out, "allow %q {}\n", name)
	}
	c.out.WriteString("}\n")
	return Import{HCL: string(hclwrite.Format([]byte(c.out.String()))), Notes: c.notes}, nil
}

// write adds a server, and reports whether it runs on a device.
func (c *converter) write(name string, s server) bool {
	r := recipe{converter: c, mcp: name, onDevice: s.Command != "" || localURL.MatchString(s.URL), fieldNames: names{}, holes: map[string]string{}}
	r.write(s)
	return r.onDevice
}

// invalid says why a server would not compile, if it would not. One such server would spoil the whole file.
func (c *converter) invalid(s server) string {
	trial := converter{inputs: c.inputs, secretNames: names{}}
	trial.write("trial", s)
	fmt.Fprintf(&trial.out, "target %q { device = user_default_device() }\n", deviceTarget)
	mistakes := config.Compile(&config.Sources{Files: map[string]string{"trial.hcl": trial.out.String()}}).Diagnostics.Errors()
	if len(mistakes) == 0 {
		return ""
	}
	summary, _, _ := strings.Cut(mistakes[0].Summary, `"`) // What is quoted may be a secret.
	return fmt.Sprintf("it would not be valid (%s). Mend it in the list, and import again", strings.TrimSpace(summary))
}

func (c *converter) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (s server) unusable() string {
	switch {
	case s.Disabled:
		return "it is disabled"
	case s.Command != "":
		return ""
	case s.URL == "":
		return "it has neither a command nor a url"
	case s.Type == "sse" || s.Type == "ws" || !strings.HasPrefix(s.URL, "http") && !strings.HasPrefix(s.URL, "${"):
		return "Fentaris speaks stdio and Streamable HTTP only. Most servers have such an address too, often ending in /mcp"
	}
	return ""
}

// recipe writes one server.
type recipe struct {
	*converter
	mcp      string
	onDevice bool
	// declarations holds setup fields for a device, and secret blocks for the cloud.
	declarations []string
	fieldNames   names
	// holes maps a client's placeholder to the reference that took its place.
	holes map[string]string
}

func (r *recipe) write(s server) {
	out := &r.out
	fmt.Fprintf(out, "mcp %q {\n", r.mcp)
	if s.Command != "" {
		r.stdio(s)
	} else {
		fmt.Fprintf(out, "http {\nurl = %s\n", r.value("url", s.URL, false))
		r.pairs("headers", s.Headers, func(name string) bool { return !harmlessHeader.MatchString(name) })
		out.WriteString("}\n")
	}
	declarations := strings.Join(r.declarations, "\n")
	switch {
	case r.onDevice && declarations != "":
		fmt.Fprintf(out, "\nsetup {\n%s\n}\n", declarations)
		fallthrough
	case r.onDevice:
		fmt.Fprintf(out, "}\n\nplacement %q { target = %q }\n\n", r.mcp, deviceTarget)
	case declarations != "":
		fmt.Fprintf(out, "}\n\n%s\n\n", declarations)
	default:
		out.WriteString("}\n\n")
	}
}

func (r *recipe) stdio(s server) {
	fmt.Fprintf(&r.out, "stdio {\ncommand = %s\n", r.value("command", s.Command, false))
	var args []string
	paths := ownPath.MatchString(s.Cwd)
	for i, arg := range s.Args {
		previous := ""
		if i > 0 && strings.HasPrefix(string(s.Args[i-1]), "-") && !strings.Contains(string(s.Args[i-1]), "=") {
			previous = string(s.Args[i-1])
		}
		args = append(args, r.argument(previous, string(arg)))
		paths = paths || ownPath.MatchString(string(arg))
	}
	if len(args) > 0 {
		fmt.Fprintf(&r.out, "args = [%s]\n", strings.Join(args, ", "))
	}
	if s.Cwd != "" {
		fmt.Fprintf(&r.out, "cwd = %s\n", r.value("cwd", s.Cwd, false))
	}
	r.pairs("env", s.Env, isSecretName)
	r.out.WriteString("}\n")
	if paths {
		r.note("%q names a path on this machine. A device's sandbox opens only what its owner grants: put a setup folder or file in its place.", r.mcp)
	}
	if s.EnvFile != "" {
		r.note("%q has an envFile, which was not read. Add its variables to env.", r.mcp)
	}
}

func (r *recipe) pairs(attribute string, values map[string]scalar, secret func(name string) bool) {
	if len(values) == 0 {
		return
	}
	fmt.Fprintf(&r.out, "%s = {\n", attribute)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		key := name
		if !hclsyntax.ValidIdentifier(name) || name == "for" {
			key = quote(name)
		}
		fmt.Fprintf(&r.out, "%s = %s\n", key, r.value(name, string(values[name]), secret(name)))
	}
	r.out.WriteString("}\n")
}

// declare makes a value that is filled in later, and returns its reference. Variable is where the daemon finds it.
func (r *recipe) declare(kind, hint, variable, body string) string {
	word := strings.Trim(notInWord.ReplaceAllString(strings.ToLower(hint), "_"), "_")
	if word == "" || word[0] <= '9' {
		word = strings.TrimSuffix("value_"+word, "_")
	}
	if r.onDevice {
		name := r.fieldNames.take(word, "_")
		r.declarations = append(r.declarations, fmt.Sprintf("%s %q {%s}", kind, name, body))
		return "setup." + name
	}
	name := r.mcp + "_" + word
	if name[0] <= '9' {
		name = "mcp_" + name
	}
	name = r.secretNames.take(notInWord.ReplaceAllString(strings.ToLower(name), "_"), "_")
	variable = cmp.Or(variable, strings.ToUpper(name))
	r.declarations = append(r.declarations, fmt.Sprintf("secret %q { env = %s }", name, quote(variable)))
	r.note("%q needs %s in the gateway's environment.", r.mcp, variable)
	return "secret." + name
}

func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

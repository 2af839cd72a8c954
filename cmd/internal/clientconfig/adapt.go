package clientconfig

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

var (
	localURL = lazyRegexp(`(?i)^https?://([^/@]*@)?(localhost|127\.[0-9.]+|0\.0\.0\.0|\[::1\])([:/?]|$)`)
	shells   = lazyRegexp(`^(sh|bash|zsh|dash|fish)$`)
	// stockServer matches the package, the program or the script of one of the protocol's own servers.
	stockServer = lazyRegexp(`(?:@modelcontextprotocol[/\\]|(?:^|[/\\])mcp-)server-(memory|filesystem)($|[@/\\.])`)
)

// adapt fits a server, as a client ran it, to Fentaris: paths become grants, and secrets are asked for.
func adapt(s *server, m machine) {
	if s.tools.allowsNoTool() {
		s.leaveOut("none of its tools is allowed")
		return
	}
	start := s.dockerRun()
	if start >= 0 {
		m.adaptContainer(s, start)
	} else if !s.isRemote() && (s.install == nil || s.install.Container == nil) {
		s.dropOwnPath()
		m.adaptPaths(s)
		s.adaptStockServer()
	}
	s.adaptHosts(start >= 0)
	m.adaptMounts(s)
	s.adaptSignIn()
	s.hideSecrets()
	s.suggestSignIn()
	for _, in := range s.fields() {
		s.settle(in, m)
	}
}

func (s *server) onDevice() bool { return !s.isRemote() || localURL().MatchString(s.url.byDefault()) }

// fields returns the inputs that someone must give, in the order of their first use.
func (s *server) fields() (fields []*input) {
	seen := map[*input]bool{}
	for _, v := range slices.Concat(s.values(), s.unnamed) {
		for _, in := range v.inputs {
			if !seen[in] && !in.isBuiltIn() {
				seen[in], fields = true, append(fields, in)
			}
		}
	}
	return fields
}

// settle leaves a field with only what its kind takes.
func (s *server) settle(in *input, m machine) {
	in.hint, in.Description = withoutTokens(in.hint), withoutTokens(in.Description)
	switch fallback := in.Default; {
	case in.Kind == catalog.FieldSecret:
		in.Field = catalog.Field{Kind: in.Kind, Description: in.Description}
	case in.isPath():
		if fallback != nil && in.written == "" {
			in.written = *fallback
		}
		if in.Default, in.path = nil, m.find(in.written); m.isHomeOrRoot(in.written) {
			in.path = "" // A line to paste must not give all that away.
		}
		if slices.ContainsFunc(s.sandbox.unreadable, func(denied string) bool { return m.overlaps(denied, in.written) }) {
			s.leaveOut("it is given a path that meets one which it may not read (denyRead), and a grant has no exceptions")
		}
		if s.sandbox.limitsWrites && !slices.ContainsFunc(s.sandbox.writable, func(folder string) bool { return m.holds(folder, in.written) }) {
			in.Access = catalog.Read
		}
	case fallback == nil:
	case in.Kind == catalog.FieldSelect && !slices.Contains(in.Options, *fallback):
		in.Options = append(slices.Clip(in.Options), *fallback)
	case in.Kind == catalog.FieldBoolean && *fallback != "true" && *fallback != "false", in.Kind == catalog.FieldNumber && !isNumber(*fallback):
		in.Kind, in.Min, in.Max = catalog.FieldString, "", ""
	}
}

// dropOwnPath drops a variable that only passes on the client's PATH or HOME: a server has its own of both.
func (s *server) dropOwnPath() {
	s.env = slices.DeleteFunc(s.env, func(p pair) bool {
		passesOn := slices.ContainsFunc(p.value.inputs, func(in *input) bool { return in.variable == p.name })
		if p.name == "HOME" || p.name == "PATH" && passesOn {
			s.note("sets %s, which was not imported: a server has a private home, and the PATH of its device's agent.", p.name)
			return true
		}
		return false
	})
}

// stock returns "memory" or "filesystem" for those servers, and where their own arguments start.
func (s *server) stock() (name string, arguments int) {
	if s.install != nil && s.install.NodePackage != nil {
		if found := stockServer().FindStringSubmatch(s.install.NodePackage.Package); found != nil {
			return found[1], slices.IndexFunc(s.args, func(arg value) bool { return slices.Contains(arg.inputs, installed) }) + 1
		}
	}
	for i, word := range append([]value{s.command}, s.args...) {
		if found := stockServer().FindStringSubmatch(word.text); found != nil {
			return found[1], i
		}
	}
	return "", 0
}

// adaptStockServer gives the two most common servers the place that they otherwise find outside any grant.
func (s *server) adaptStockServer() {
	switch name, arguments := s.stock(); name {
	case "memory":
		// It takes a relative path, and its default, from its own package's folder.
		file, _ := s.env.get(memoryVariable)
		if text := file.byDefault(); !strings.HasPrefix(text, hole) {
			s.env.set(memoryVariable, join(dataFolder.value(), plain("/memory.jsonl")))
			s.note("kept its graph inside its own package, and now keeps it in a private folder on the device. It starts empty: " +
				"to use a graph that you have, set " + memoryVariable + " to its full path and import again.")
		}
	case "filesystem":
		if arguments == len(s.args) {
			folders := folder("folders", "The folders that it may use", catalog.ReadWrite)
			folders.Multiple = true
			s.args = append(s.args, folders.value())
			s.note("names no folder, and a device's sandbox opens only what is granted, so setup asks for some.")
		}
	}
}

const memoryVariable = "MEMORY_FILE_PATH"

func programName(command string) string {
	name := strings.ToLower(baseName(command))
	if extension := path.Ext(name); extension == ".exe" || extension == ".cmd" {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

func isShell(command string) bool { return shells().MatchString(programName(command)) }

var number = lazyRegexp(`^-?\d{1,30}(\.\d{1,30})?$`)

func isNumber(text string) bool { return number().MatchString(text) }

// names hands out names that differ.
type names map[string]int

func (n names) take(wanted, separator string) string {
	name := wanted
	for n[name] > 0 {
		n[wanted]++
		name = wanted + separator + strconv.Itoa(n[wanted])
	}
	n[name]++
	return name
}

package clientconfig

import (
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// envLine matches an assignment in a .env file. A quoted value may run over several lines.
var envLine = lazyRegexp(`(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|[^=\r\n][^\r\n]*)`)

// readVSCode reads mcp.json, and the same under "mcp" in settings.json.
func readVSCode(l *list) {
	section := l.root
	if l.root.peek("mcp").has("servers") {
		section = l.root.get("mcp")
	}
	if l.root.peek("inputs").isList() || section.has("servers") {
		for _, declared := range section.get("inputs").items() {
			l.readInput(declared)
		}
	}
	if section.has("servers") {
		l.addAll(section.get("servers"), l.readEntry)
	}
}

func (l *list) readInput(declared *node) {
	in := input{Field: catalog.Field{Kind: catalog.FieldString, Description: declared.get("description").text()}, hint: declared.get("id").text()}
	for _, option := range declared.get("options").items() {
		if option.isObject() {
			option.ignore("label")
			option = option.get("value")
		}
		in.Kind, in.Options = catalog.FieldSelect, added(in.Options, option.text())
	}
	if fallback := declared.get("default"); fallback.present() {
		in.Default = new(fallback.text())
	}
	if declared.get("password").flag(false) {
		in.Kind = catalog.FieldSecret
	}
	if declared.get("type").text() == "command" {
		l.note("The input %s came from a command of the editor, and is now asked for.", listed([]string{in.hint}))
	}
	l.inputs["input:"+in.hint] = in
}

func restrictAsVSCode(l *list) {
	for _, setting := range []*node{l.root.peek("chat.mcp.enabled"), l.root.peek("chat.mcp.access")} {
		if text := setting.text(); text == "false" || text == "none" || text == "registry" {
			for _, s := range l.servers {
				s.leaveOut("%q turns it off", setting.key)
			}
		}
	}
}

// readEnvFile makes a field of each variable in a server's envFile. It copies no value.
func (l *list) readEnvFile(s *server, named *node) {
	if !named.present() {
		return
	}
	path := strings.NewReplacer("${workspaceFolder}", ".", "${workspaceRoot}", ".", "${userHome}", "~", "${/}", "/").Replace(named.text())
	data, err := l.disk.ReadFile(machine{l.disk, l.folder()}.resolve(path))
	if err == nil {
		data, err = decodeText(data)
	}
	if err != nil {
		s.note("has an envFile, which could not be read. Add its variables to env.")
		return
	}
	var names []string
	for _, line := range envLine().FindAllStringSubmatch(string(data), maxItems) {
		name := line[1]
		if _, set := s.env.get(name); set || looksLikeToken(name) {
			continue
		}
		v := s.fromEnvironment(name)
		if holdsSecret(name, strings.Trim(line[2], `"'`)) {
			v.inputs[0].Kind = catalog.FieldSecret
		}
		s.env.set(name, v)
		names = append(names, name)
	}
	s.note("has an envFile. Setup asks for each of its %d variables that env does not set: remove those that the server does not need.", len(names))
}

// readSandbox keeps a server that VS Code confines at least as confined.
func (l *list) readSandbox(s *server, entry *node) {
	if !entry.get("sandboxEnabled").flag(false) {
		return
	}
	rules := l.root.peek("sandbox")
	if entry.has("sandbox") {
		rules = entry.get("sandbox")
	}
	files, network := rules.get("filesystem"), rules.get("network")
	s.sandbox = sandbox{noNetwork: true, limitsWrites: true, writable: files.get("allowWrite").texts()}
	if len(files.get("denyWrite").texts()) > 0 {
		s.sandbox.writable = nil
		s.note("may not write to some paths (denyWrite). A grant has no exceptions, so all of its grants are read-only.")
	}
	if s.sandbox.unreadable = files.get("denyRead").texts(); len(s.sandbox.unreadable) > 0 {
		s.note("may not read some paths (denyRead). A grant has no exceptions: do not grant a folder that holds one of them.")
	}
	s.allowDomains(network.get("allowedDomains").texts(), network.get("deniedDomains").texts())
}

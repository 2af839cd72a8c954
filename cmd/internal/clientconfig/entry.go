package clientconfig

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// The keys of an entry that clients spell in several ways, without their case, "_" and "-".
var (
	onlyTheseTools = lazyRegexp(`^((include|included|enable|enabled|allow|allowed)tools|toolallowlist)$`)
	notTheseTools  = lazyRegexp(`^((exclude|excluded|disable|disabled|deny|denied|block|blocked|disallowed)tools|tooldenylist)$`)
	runsUnasked    = lazyRegexp(`^(autoapprove|autoapproved|alwaysallow|trust)$`)
	signsIn        = lazyRegexp(`^(oauth.*|auth|authprovidertype|scopes)$`)
	makesHeaders   = lazyRegexp(`^(http)?headershelper$`)
	separators     = strings.NewReplacer("_", "", "-", "")

	shellScriptFlag = lazyRegexp(`^-[il]*c$`)
	mcpAddress      = lazyRegexp(`[^/]/mcp`)
	sseAddress      = lazyRegexp(`(?i)/sse/?([?#].*)?$`)
)

const maxTimeout = time.Hour

func folded(key string) string { return separators.Replace(strings.ToLower(key)) }

func isEntry(n *node) bool {
	return n.has("command", "url", "serverUrl", "httpUrl") || n.peek("transport").has("command", "url")
}

// readBareMap reads a file that maps names to servers with nothing around them, or that is one server.
func readBareMap(l *list) {
	switch {
	case slices.ContainsFunc(l.root.split(), isEntry) && l.root.isObject():
		for _, entry := range l.root.members() {
			if isEntry(entry) {
				l.add(entry.key, entry, l.readEntry)
			}
		}
	case isEntry(l.root):
		l.add(l.root.get("name").text(), l.root, l.readEntry)
	}
}

// readEntry reads a server of Claude, Cursor, VS Code, Gemini, Windsurf or Cline.
func (l *list) readEntry(s *server, entry *node) {
	readServer(s, entry)
	// Cline and its forks count in seconds, up to an hour. The others count in milliseconds, and from a second up.
	seconds := 999.0
	if entry.has("autoApprove", "alwaysAllow", "transportType") || s.dialect == cline {
		seconds = maxTimeout.Seconds()
	}
	s.readTimeout(entry.get("timeout"), seconds)
	if !s.isRemote() {
		l.readEnvFile(s, entry.get("envFile"))
		l.readSandbox(s, entry)
	}
}

// readServer reads what the entries of all clients have in common.
func readServer(s *server, entry *node) {
	if entry.get("disabled").flag(false) || !entry.get("enabled").flag(true) || !entry.get("isActive").flag(true) {
		s.leaveOut("it is disabled")
	}
	s.description = entry.get("description").text()
	launch := entry
	if entry.peek("transport").isObject() {
		launch = entry.get("transport")
	}
	transport := folded(launch.get("type", "transportType", "transport").text())
	hasCommand := launch.has("command") && string(launch.peek("command").raw) != `""`
	hasAddress := launch.has("httpUrl", "url", "serverUrl")
	switch {
	case hasCommand && (!hasAddress || transport == "" || transport == "stdio" || transport == "local"):
		s.readCommand(launch)
	case hasAddress:
		s.readAddress(launch, transport)
	default:
		s.leaveOut("it has neither a command nor a url")
	}
	for _, member := range entry.members() {
		s.readOption(member)
	}
}

func (s *server) readCommand(entry *node) {
	switch command := entry.get("command"); {
	case command.isObject(): // Zed, before it moved these up.
		s.written, entry = []string{command.get("path").text()}, command
	case command.isList():
		s.written = command.texts()
	default:
		s.written = []string{command.text()}
		// Cursor takes a whole command line here. A program with a space in its name is given by its path.
		words := strings.Fields(s.written[0])
		if len(words) > 1 && !entry.has("args") && (!strings.ContainsAny(words[0], `/\`) || commandLine().MatchString(" "+words[1])) {
			if s.written = words; strings.ContainsAny(command.text(), `"'`) {
				s.leaveOut("its command is a line with quotes: move the arguments to args, and import again")
			}
		}
	}
	if len(s.written) == 0 || s.written[0] == "" {
		s.leaveOut("its command is empty")
		return
	}
	s.written = append(s.written, entry.get("args").texts()...)
	s.command = s.expand(s.written[0])
	for i, arg := range s.written[1:] {
		s.args = append(s.args, s.expandIn(arg, isShell(s.written[0]) && shellScriptFlag().MatchString(s.written[i])))
	}
	s.cwd = s.expand(entry.get("cwd").text())
	s.readPairs(&s.env, entry.get("env", "environment"))
}

func (s *server) readAddress(entry *node, transport string) {
	address := entry.get("httpUrl", "url", "serverUrl")
	s.written = []string{strings.TrimSpace(address.text())}
	s.url = s.expand(s.written[0])
	s.readPairs(&s.headers, entry.get("headers", "http_headers"))
	switch endsInSSE := sseAddress().MatchString(s.url.byDefault()); {
	case transport == "ws" || transport == "websocket" || !strings.HasPrefix(strings.ToLower(s.url.text), "http") && !strings.HasPrefix(s.url.text, hole):
		s.leaveOut("Fentaris speaks stdio, Streamable HTTP and SSE only. Most servers have such an address too, often ending in /mcp")
	case transport == "sse":
		s.sse = true
	case strings.Contains(transport, "http") || address.key == "httpUrl":
		if endsInSSE {
			s.note(`is listed as Streamable HTTP, though its address ends in /sse. If it does not answer, set transport = "sse".`)
		}
	case transport == "" && s.dialect == cline && !mcpAddress().MatchString(s.url.text):
		s.sse = true
		s.note("names no transport, which to Cline means SSE. If it speaks Streamable HTTP, remove transport.")
	case endsInSSE:
		s.sse = true
		s.note("is taken to speak SSE, because its address ends in /sse. If it speaks Streamable HTTP, remove transport.")
	case transport != "" && transport != "remote":
		s.note("has the type %s, and is taken to speak Streamable HTTP.", listed([]string{transport}))
	case !mcpAddress().MatchString(s.url.text): // Most clients try both, and Gemini's "url" used to mean SSE.
		s.note(`names no transport, and is taken to speak Streamable HTTP. If it does not answer, set transport = "sse".`)
	}
}

func (s *server) readPairs(into *pairs, object *node) {
	for _, member := range object.members() {
		if member.take().present() { // In VS Code, null removes a variable.
			*into = append(*into, pair{member.key, s.expand(member.text())})
		}
	}
}

func (s *server) readOption(member *node) {
	switch key := folded(member.key); {
	case !member.present():
	case key == "tools" && member.isList(): // In Copilot's lists, and only there, "*" is every tool.
		if names := member.texts(); !slices.Contains(names, "*") {
			s.keepTools(names)
		}
	case (key == "tools" || key == "toolfilter") && member.isObject():
		s.readToolFilter(member)
	case onlyTheseTools().MatchString(key):
		s.keepTools(member.texts())
	case notTheseTools().MatchString(key):
		s.denyTools(member.texts())
	case runsUnasked().MatchString(key):
		if member.skip(); !member.isFalse() && string(member.raw) != "[]" {
			s.note("has %q, which was not imported: it is still the client that decides what to run without asking.", member.key)
		}
	case signsIn().MatchString(key):
		s.readSignIn(key, member)
	case makesHeaders().MatchString(key):
		member.skip()
		s.note("gets headers from a program (%q), which Fentaris does not run. Add them to headers, with a secret for each credential.", member.key)
	}
}

// readToolFilter reads {"NAME": false}, or lists such as {"allow": […], "deny": […]}.
func (s *server) readToolFilter(filter *node) {
	for _, member := range filter.members() {
		switch key := strings.ToLower(member.key) + "tools"; {
		case member.isFalse():
			s.denyTool(member.take().key)
		case member.isList() && onlyTheseTools().MatchString(key):
			s.keepTools(member.texts())
		case member.isList() && notTheseTools().MatchString(key):
			s.denyTools(member.texts())
		}
	}
}

// readTimeout takes a number up to maxSeconds for seconds, and a larger one for milliseconds.
func (s *server) readTimeout(n *node, maxSeconds float64) {
	if !n.present() {
		return
	}
	n.skip()
	seconds, err := strconv.ParseFloat(strings.Trim(string(n.raw), `"`), 64)
	if seconds > maxSeconds {
		seconds /= 1000
	}
	switch {
	case err != nil || !(seconds >= 0.001):
		s.note("has a %s that is no positive number, so its calls have the default call_timeout.", n.key)
	case seconds > maxTimeout.Seconds():
		s.timeout = maxTimeout
		s.note("has a %s of over an hour, which is the most that call_timeout takes. Progress restarts it.", n.key)
	default:
		s.timeout = time.Duration(seconds*1000+0.5) * time.Millisecond
	}
}

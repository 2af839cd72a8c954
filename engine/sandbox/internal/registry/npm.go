package registry

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const publicNpm = "https://registry.npmjs.org/"

var (
	// npmOptions say how to connect and what to accept. Any setting that is not listed may hold a secret.
	npmOptions = []string{
		"ca", "cafile", "strict-ssl", "proxy", "https-proxy", "noproxy", "local-address", "maxsockets", "prefer-offline", "prefer-online",
		"fetch-retries", "fetch-retry-factor", "fetch-retry-mintimeout", "fetch-retry-maxtimeout", "fetch-timeout", "replace-registry-host",
		"before", "min-release-age", "min-release-age-exclude", "minimum-release-age", "engine-strict", "legacy-peer-deps", "strict-peer-deps",
		"allow-git", "allow-remote", "allow-file", "allow-directory", "allow-scripts", "omit", "include", "os", "cpu", "libc",
	}
	registryKey  = regexp.MustCompile(`^(?:(@[\w.~-]+):)?registry$`)
	npmReference = regexp.MustCompile(`\\?\$\{([^${}?]+)(\?)?\}`)
	// npmComment finds the escapes in an unquoted value, and the comment that ends it.
	npmComment = regexp.MustCompile(`\\[\\;#]|[;#].*`)
)

// npmrc is the settings of one file, or of several. A key has more than one value where it is written as "key[]".
type npmrc map[string][]string

func (n npmrc) get(key string) string {
	if values := n[key]; len(values) > 0 && values[len(values)-1] != "null" {
		return values[len(values)-1]
	}
	return ""
}

// npmSettings are the owner's settings for npm and the tools that share its files.
type npmSettings struct {
	npmrc
	connection *connection
}

// npm reads the built-in, global and user files and the environment, each of which overrides those before it and can
// say where those are.
func (o *owner) npm(named tools) (npmSettings, error) {
	var ask []string
	if named.hasAny(nodeTools...) {
		ask = []string{"-p", "process.execPath"}
	}
	c := &connection{manager: "npm", logins: map[string]login{}}
	node, failure := o.program("node", ask...)
	load := func(read func(string) (string, error), path string) npmrc {
		text, err := read(o.path(path))
		failure = cmp.Or(failure, err)
		return parseNpmrc(text, func(text string) string { return o.expand(text, c) })
	}
	prefix, builtin := "", npmrc{}
	if node != "" {
		npm, _ := o.program("npm")
		prefix = prefixOf(node)
		builtin = load(o.readShared, builtinNpmrc(npm, prefix))
	}
	env := o.npmEnvironment("NPM_CONFIG_", c)
	user := load(o.read, cmp.Or(env.get("userconfig"), builtin.get("userconfig"), "~/.npmrc"))
	first := func(key string) string { return cmp.Or(env.get(key), user.get(key), builtin.get(key)) }
	global := npmrc{}
	if moved := cmp.Or(first("prefix"), o.getenv("PREFIX"), prefix); moved != "" || first("globalconfig") != "" {
		global = load(o.readShared, cmp.Or(first("globalconfig"), filepath.Join(moved, "etc", "npmrc")))
	}
	if prefix != "" {
		// In its private home a process does not learn that the owner has moved the global file.
		_, _ = o.readShared(cmp.Or(builtin.get("globalconfig"), filepath.Join(prefix, "etc", "npmrc")))
	}

	layers := []npmrc{builtin, global, user, env}
	if named.hasAny(pnpmTools...) {
		folder := o.pnpmFolder()
		layers = []npmrc{
			builtin, global, load(o.read, filepath.Join(folder, "rc")), user, load(o.read, filepath.Join(folder, "auth.ini")),
			env, o.npmEnvironment("PNPM_CONFIG_", c),
		}
	}
	if named.hasAny("bun", "bunx") {
		bunfig, err := o.bunfig()
		failure, layers = cmp.Or(failure, err), slices.Insert(layers, len(layers)-1, bunfig)
	}
	settings := npmSettings{npmrc{}, c}
	for _, layer := range layers {
		maps.Copy(settings.npmrc, layer)
	}
	settings.connect(o)
	return settings, failure
}

// builtinNpmrc returns the file in npm's own folder, through which distributions move the global one.
func builtinNpmrc(npm, prefix string) string {
	switch {
	case filepath.Base(npm) == "npm-cli.js":
		return filepath.Join(npm, "..", "..", "npmrc")
	case runtime.GOOS == "windows":
		return filepath.Join(prefix, "node_modules", "npm", "npmrc")
	}
	return filepath.Join(prefix, "lib", "node_modules", "npm", "npmrc")
}

func (o *owner) pnpmFolder() string {
	switch {
	case o.getenv("XDG_CONFIG_HOME") != "":
		return filepath.Join(o.getenv("XDG_CONFIG_HOME"), "pnpm")
	case runtime.GOOS == "darwin":
		return filepath.Join(o.home, "Library", "Preferences", "pnpm")
	case runtime.GOOS == "windows":
		return filepath.Join(os.Getenv("LOCALAPPDATA"), "pnpm", "config")
	}
	return filepath.Join(o.home, ".config", "pnpm")
}

func (o *owner) npmEnvironment(prefix string, c *connection) npmrc {
	settings := npmrc{}
	for name, value := range environment(prefix) {
		settings[npmKey(name[len(prefix):])] = strings.Split(o.expand(strings.TrimSpace(value), c), "\n\n")
	}
	return settings
}

// npmKey returns the setting that the end of a variable's name stands for.
func npmKey(name string) string {
	if name == "" || strings.HasPrefix(name, "//") {
		return name
	}
	return strings.ToLower(name[:1] + strings.ReplaceAll(name[1:], "_", "-"))
}

// expand fills in ${NAME} and ${NAME?}. Like npm, it leaves the first as it is when there is no such variable.
func (o *owner) expand(text string, c *connection) string {
	return npmReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference[0] == '\\' {
			return reference[1:]
		}
		match := npmReference.FindStringSubmatch(reference)
		value := o.getenv(match[1])
		if value == "" && match[2] == "" {
			c.unset = append(c.unset, match[1])
			return reference
		}
		c.expanded = append(c.expanded, value)
		return value
	})
}

func parseNpmrc(text string, expand func(string) string) npmrc {
	settings := npmrc{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") && strings.HasSuffix(line, "]") {
			break // npm takes no setting from a section.
		}
		if line == "" || line[0] == ';' || line[0] == '#' {
			continue
		}
		key, value, assigned := strings.Cut(line, "=")
		if !assigned {
			value = "true"
		}
		key, isList := strings.CutSuffix(expand(npmText(key)), "[]")
		if !isList {
			delete(settings, key)
		}
		settings[key] = append(settings[key], expand(npmText(value)))
	}
	return settings
}

func npmText(text string) string {
	text = strings.TrimSpace(text)
	if len(text) > 1 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1]
	}
	if len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
		_ = json.Unmarshal([]byte(text), &text) // What is no JSON string keeps its quotes.
		return text
	}
	return strings.TrimSpace(npmComment.ReplaceAllStringFunc(text, func(found string) string {
		if found[0] == '\\' {
			return found[1:]
		}
		return ""
	}))
}

// connect fills in the connection from the settings.
func (n npmSettings) connect(o *owner) {
	c := n.connection
	if n.get("cafile") != "" {
		n.npmrc["cafile"] = []string{o.path(n.get("cafile"))}
	}
	c.authorityFiles, c.authorities = []string{n.get("cafile"), os.Getenv("NODE_EXTRA_CA_CERTS")}, strings.Join(n.npmrc["ca"], "\n")
	c.identity = identity{certificate: n.get("cert"), key: n.get("key")}
	if n.get("strict-ssl") == "false" {
		c.unverified = []string{"*"}
	}
	if proxy := cmp.Or(n.get("https-proxy"), n.get("proxy")); proxy != "false" {
		c.proxy = proxy
	}
	c.noProxy = strings.Join(n.npmrc["noproxy"], ",")
	c.relayAll = strings.Contains(c.proxy, "@") || c.identity.key != ""

	// Before npm 9, credentials with no address were those of the default registry.
	if _, place, ok := strings.Cut(cmp.Or(n.get("registry"), publicNpm), "//"); ok {
		c.addLogin("//"+place, n.login(o, ""))
	}
	for key := range n.npmrc {
		if colon := strings.LastIndex(key, ":"); strings.HasPrefix(key, "//") && colon > 0 {
			c.addLogin(key[:colon], n.login(o, key[:colon+1]))
		}
	}
}

func (n npmSettings) login(o *owner, prefix string) (l login) {
	get := func(key string) string {
		if value := n.get(prefix + key); !strings.Contains(value, "${") {
			return value
		}
		l.incomplete = true
		return ""
	}
	password, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(get("_password"), "="))
	switch token, basic := get("_authToken"), get("_auth"); {
	case token != "":
		l.authorization, l.secret = "Bearer "+token, token
	case basic != "":
		l.authorization, l.secret = "Basic "+basic, basic
	case len(password) > 0:
		l = basicLogin(get("username"), string(password))
	}
	if get("certfile") != "" && get("keyfile") != "" {
		l.identity = identity{certificate: o.path(get("certfile")), key: o.path(get("keyfile")), inFiles: true}
		o.private = append(o.private, l.identity.key)
	}
	return l
}

func (n npmSettings) copyTo(s *supply) error {
	// A registry that the recipe names replaces the owner's, and still gets the credentials that the owner has for it.
	registries, variables := map[string]string{"registry": publicNpm}, map[string]string{}
	for key := range n.npmrc {
		if registryKey.MatchString(key) && n.get(key) != "" {
			registries[key] = n.get(key)
		}
	}
	for name, value := range s.env {
		if rest, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok && registryKey.MatchString(rest) && value != "" && s.fetching {
			registries[rest], variables[name] = value, rest
		}
	}
	copied := npmrc{}
	for key, raw := range registries {
		ofRecipe := slices.Contains(slices.Collect(maps.Values(variables)), key)
		address, err := s.address(raw, route{format: npmFormat, scope: registryKey.FindStringSubmatch(key)[1], connection: n.connection, ofRecipe: ofRecipe})
		if err != nil && s.fetching {
			return err
		}
		if err == nil && (address != publicNpm || key != "registry" || n.get(key) != "") {
			copied[key] = []string{address}
		}
	}
	for name, key := range variables {
		s.env[name] = cmp.Or(copied.get(key), s.env[name])
	}
	if s.fetching && s.isRefused(cmp.Or(copied.get("registry"), publicNpm)) {
		s.env["npm_config_fetch_retries"] = "0" // npx would otherwise try for over a minute.
	}
	if len(copied) == 0 && !s.fetching {
		return nil
	}
	for _, key := range npmOptions {
		hasPassword := strings.HasSuffix(key, "proxy") && strings.Contains(n.get(key), "@")
		if n.get(key) != "" && !hasPassword {
			copied[key] = n.npmrc[key]
		}
	}
	if len(copied) == 0 {
		return nil
	}
	if s.relay != nil {
		delete(copied, "replace-registry-host")
		if n.connection.noProxy != "" {
			copied["noproxy"] = []string{withLoopback(n.connection.noProxy)}
		}
	}
	// An audit would send the names of a private scope to the default registry.
	copied["audit"], copied["update-notifier"] = []string{"false"}, []string{"false"}
	s.allowReading(n.get("cafile"))
	// Bun looks only for the first. The second also serves a tool that was started without the variable, and is left out of
	// an installation, whose scripts find no ~/.npmrc.
	name := ".config/.npmrc"
	s.copies[name] = copied.String()
	if !s.process.Installing {
		name = ".npmrc"
		s.copies[name] = copied.String()
	}
	s.pointTo(name, "NPM_CONFIG_USERCONFIG")
	return nil
}

func (n npmrc) String() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(n)) {
		name := key
		if len(n[key]) > 1 {
			name += "[]"
		}
		for _, value := range n[key] {
			if strings.ContainsAny(value, "\r\n;#\\\"'") {
				quoted, _ := json.Marshal(value)
				value = string(quoted)
			}
			fmt.Fprintf(&text, "%s=%s\n", name, value)
		}
	}
	return text.String()
}

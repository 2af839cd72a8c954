package registry

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

const publicPyPI = "https://pypi.org/simple"

// pipOptions say how to connect and what to accept. Any setting that is not listed may hold a secret.
var pipOptions = []string{"no-index", "cert", "trusted-host", "timeout", "default-timeout", "retries", "pre", "uploaded-prior-to", "use-feature", "constraint"}

// noPipSettings is the value of PIP_CONFIG_FILE with which pip reads no file. It compares the text with Python's name
// for the null device, which on Windows is in lower case.
var noPipSettings = strings.ToLower(os.DevNull)

// pipSettings are the owner's settings for `pip install`.
type pipSettings struct {
	values     map[string]string
	connection *connection
}

// pip reads the machine's, the user's and the interpreter's files and the environment, in pip's own order.
func (o *owner) pip(named tools) (pipSettings, error) {
	python, name, legacy := "python3", "pip.conf", ".pip"
	if runtime.GOOS == "windows" {
		python, name, legacy = "python", "pip.ini", "pip"
	}
	chosen := o.getenv("PIP_CONFIG_FILE")
	sections := map[string]map[string]string{}
	var failure error
	load := func(read func(string) (string, error), path ...string) {
		text, err := read(filepath.Join(path...))
		if strings.EqualFold(chosen, noPipSettings) {
			return // It was read only to learn whether it must be withheld.
		}
		if line := parsePipConf(text, sections); line > 0 {
			err = badFile(path[len(path)-1], fmt.Errorf("line %d is not a setting in a section", line))
		}
		failure = cmp.Or(failure, err)
	}
	shared, own := o.configDirs(), []string{o.configHome()}
	if runtime.GOOS == "darwin" {
		shared = append(shared, "/opt/homebrew/share", "/Library/Application Support")
		own = append(own, filepath.Join(o.home, "Library", "Application Support"))
	}
	for _, folder := range shared {
		if folder == "/etc" {
			load(o.readShared, folder, name)
		} else {
			load(o.readShared, folder, "pip", name)
		}
	}
	if _, err := os.Stat(chosen); err != nil {
		load(o.read, o.home, legacy, name)
		for _, folder := range own {
			load(o.read, folder, "pip", name)
		}
	}
	var ask []string
	if named.hasAny("pip", "pipx") {
		ask = []string{"-ISc", "import sys; print(sys.executable)"}
	}
	// These tools may have an interpreter of their own, so one on the PATH that does not run is no obstacle.
	if interpreter, _ := o.program(python, ask...); interpreter != "" {
		load(o.readShared, prefixOf(interpreter), name)
	}
	load(o.read, o.path(chosen))

	values := map[string]string{}
	for _, section := range []string{"DEFAULT", "global", "download", "install"} {
		maps.Copy(values, sections[section])
	}
	maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
	for name, value := range environment("PIP_") {
		values[pipKey(name[len("PIP_"):])] = value
	}
	for _, key := range []string{"cert", "client-cert"} {
		values[key] = o.path(values[key])
	}
	o.private = append(o.private, values["client-cert"])
	c := &connection{
		manager: "pip", hosts: o.netrc(), unverified: strings.Fields(values["trusted-host"]), proxy: values["proxy"],
		authorityFiles: []string{values["cert"], os.Getenv("REQUESTS_CA_BUNDLE"), os.Getenv("CURL_CA_BUNDLE")},
		identity:       identity{certificate: values["client-cert"], key: values["client-cert"], inFiles: true},
		// pip sends everything to a proxy of its settings, also what is meant for a relay.
		relayAll: values["proxy"] != "" || values["client-cert"] != "",
	}
	return pipSettings{values, c}, failure
}

func pipKey(name string) string {
	key := strings.TrimPrefix(strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "_", "-")), "--")
	if key == "pypi-url" {
		return "index-url"
	}
	return key
}

// parsePipConf adds a file's settings to the sections. It returns the first line that pip would refuse, or 0.
func parsePipConf(text string, sections map[string]map[string]string) (badLine int) {
	var section map[string]string
	key, keyIndent := "", 0
	for i, raw := range strings.Split(text, "\n") {
		line, indent := strings.TrimSpace(raw), strings.IndexFunc(raw, func(r rune) bool { return !unicode.IsSpace(r) })
		switch delimiter := strings.IndexAny(line, "=:"); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case key != "" && indent > keyIndent:
			section[key] = strings.TrimSpace(section[key] + " " + line)
		case line[0] == '[' && strings.Contains(line, "]"):
			name := line[1:strings.LastIndex(line, "]")]
			if sections[name] == nil {
				sections[name] = map[string]string{}
			}
			section, key = sections[name], ""
		case section != nil && delimiter > 0:
			key, keyIndent = pipKey(line[:delimiter]), indent
			section[key] = strings.TrimSpace(line[delimiter+1:])
		default:
			return i + 1
		}
	}
	return 0
}

// netrc returns the logins that pip and uv take from that file, by host.
func (o *owner) netrc() map[string]login {
	text, _ := o.read(o.path(cmp.Or(o.getenv("NETRC"), "~/.netrc"))) // They too go on without it.
	if text == "" && runtime.GOOS == "windows" {
		text, _ = o.read(o.path("~/_netrc"))
	}
	var words []string
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	logins := map[string]login{}
	var host, user, password string
	for ; len(words) > 1; words = words[1:] {
		switch value := strings.Trim(words[1], `"`); words[0] {
		case "machine":
			host, user, password, words = strings.ToLower(value), "", "", words[1:]
		case "login", "user":
			user, words = value, words[1:]
		case "password":
			password, words = value, words[1:]
		case "default", "macdef":
			host = ""
		}
		if host != "" && password != "" {
			logins[host] = basicLogin(user, password)
		}
	}
	return logins
}

func (p pipSettings) copyTo(s *supply) error {
	const name = ".config/pip/pip.conf"
	if s.env["PIP_CONFIG_FILE"] == noPipSettings {
		return nil
	}
	copied := map[string]string{}
	for key, format := range map[string]format{"index-url": indexFormat, "extra-index-url": indexFormat, "find-links": linksFormat} {
		addresses := strings.Fields(p.values[key])
		if key == "index-url" && len(addresses) == 0 && p.connection.relayAll {
			addresses = []string{publicPyPI}
		}
		addresses, err := s.addresses(addresses, route{format: format, connection: p.connection})
		if err != nil {
			return err
		}
		if len(addresses) > 0 && (s.fetching || format == indexFormat) {
			copied[key] = strings.Join(addresses, " ")
		}
	}
	if len(copied) == 0 && !s.fetching {
		return nil
	}
	for _, key := range pipOptions {
		if p.values[key] != "" && !strings.Contains(p.values[key], "@") {
			copied[key] = strings.ReplaceAll(p.values[key], "\n", " ")
		}
	}
	if len(copied) == 0 {
		return nil
	}
	for _, path := range append(strings.Fields(p.values["constraint"]), p.values["cert"]) {
		s.allowReading(path)
	}
	var settings strings.Builder
	for _, key := range slices.Sorted(maps.Keys(copied)) {
		fmt.Fprintf(&settings, "%s = %s\n", key, copied[key])
	}
	// A command's section in the machine's file would outrank a global one here.
	s.copies[name] = fmt.Sprintf("[global]\n%s[download]\n%[1]s[install]\n%[1]s", &settings)
	s.pointTo(name, "PIP_CONFIG_FILE")
	return nil
}

func (s *supply) addresses(raw []string, r route) (told []string, err error) {
	for _, address := range raw {
		if address, err = s.address(address, r); err != nil {
			return nil, err
		}
		told = append(told, address)
	}
	return told, nil
}

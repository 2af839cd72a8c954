package registry

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const token = "t0ken-of-the-owner-1234"

var basic = base64.StdEncoding.EncodeToString([]byte("alice:" + token))

// machine is an owner's home, with a Node and a Python that are never run, and one server's private home.
type machine struct {
	*testing.T
	Relays
	root string
}

func newMachine(t *testing.T) *machine {
	if runtime.GOOS == "windows" {
		t.Skip("the fixtures have the folders of Unix")
	}
	root, _ := filepath.EvalSymlinks(t.TempDir())
	m := &machine{T: t, root: filepath.Join(root, "zoë's things")}
	for _, prefix := range []string{"NPM_CONFIG_", "PNPM_CONFIG_", "BUN_", "PIP_", "UV_", "XDG_CONFIG_", "NETRC", "PREFIX"} {
		for name := range environment(prefix) {
			t.Setenv(name, "")
		}
	}
	for _, program := range []string{"node", "python3", "npx", "pnpm", "bunx", "pipx", "uvx", "server"} {
		m.write("tools/bin/"+program, "")
	}
	t.Setenv("PATH", m.at("tools/bin"))
	t.Setenv("HOME", m.at("owner"))
	return m
}

func (m *machine) at(name string) string { return filepath.Join(m.root, name) }

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) write(name, text string) {
	m.must(os.MkdirAll(filepath.Dir(m.at(name)), 0o700))
	m.must(os.WriteFile(m.at(name), []byte(text), 0o700))
}

func (m *machine) serve(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	m.Cleanup(server.Close)
	return server.URL
}

// given is what a process gets.
type given struct {
	// copies is the text of all of its settings, and launch the rest.
	copies, launch string
	release        func()
}

func (m *machine) try(command string, declared ...string) (g given, err error) {
	supplied, err := m.Supply(Process{Launch: catalog.Launch{Command: command}, Home: m.at("private/home"), Sandbox: catalog.Sandbox{Read: declared}})
	if err != nil {
		return g, err
	}
	encoded, _ := json.Marshal([]any{supplied.Env, supplied.Read})
	g.launch, g.release = string(encoded), sync.OnceFunc(supplied.Release)
	m.Cleanup(g.release)
	for _, name := range []string{".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml"} {
		text, _ := os.ReadFile(m.at("private/home/" + name))
		g.copies += string(text)
	}
	return g, nil
}

func (m *machine) start(command string) given {
	m.Helper()
	g, err := m.try(command)
	m.must(err)
	m.keepsTheToken(g.copies + g.launch)
	return g
}

func (m *machine) keepsTheToken(text string) {
	m.Helper()
	if strings.Contains(text, token) || strings.Contains(text, basic) {
		m.Errorf("the token is in %s", text)
	}
}

// address returns the first registry in the settings, with a slash at its end.
func (g given) address() string {
	return strings.TrimSuffix(regexp.MustCompile(`https?://[^\s'"]+`).FindString(g.copies), "/") + "/"
}

func (m *machine) ask(method, address string) (status int, body string) {
	m.Helper()
	request, err := http.NewRequestWithContext(m.Context(), method, address, nil)
	m.must(err)
	response, err := http.DefaultClient.Do(request)
	m.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	m.must(err)
	m.keepsTheToken(string(text))
	return response.StatusCode, string(text)
}

// In the settings, URL is the owner's registry, HOST its host and port, and WRONG an address that they override.
var wordings = map[string]struct {
	command    string
	files, env map[string]string
}{
	"user":          {"npx", map[string]string{"owner/.npmrc": "registry=URL\n//HOST/:_authToken=TOKEN\n"}, nil},
	"scope":         {"npx", map[string]string{"owner/.npmrc": "; work\n@acme:registry = \"URL/npm/\"\n//HOST/:_authToken=no\n//HOST/npm:_authToken=TOKEN # mine\n"}, nil},
	"password":      {"npx", map[string]string{"owner/.npmrc": "registry=URL\n//HOST/:username=alice\n//HOST/:_password=\"" + base64.StdEncoding.EncodeToString([]byte(token)) + "\"\n"}, nil},
	"old _auth":     {"npx", map[string]string{"owner/.npmrc": "registry=URL/\n_auth=" + basic + "\nsentry_token=TOKEN\n"}, nil},
	"in address":    {"npx", map[string]string{"owner/.npmrc": "registry=http://alice:TOKEN@HOST\n"}, nil},
	"in path":       {"npx", map[string]string{"owner/.npmrc": "registry=URL/TOKEN/acme/\n"}, nil},
	"variables":     {"npx", map[string]string{"owner/.npmrc": "registry=http://${WHERE}${NONE?}\n//${WHERE}/:_authToken=${SECRET}\n"}, map[string]string{"WHERE": "HOST", "SECRET": "TOKEN"}},
	"global":        {"npx", map[string]string{"tools/etc/npmrc": "registry=URL\n", "owner/.npmrc": "//HOST/:_authToken=TOKEN\n"}, nil},
	"global loses":  {"npx", map[string]string{"tools/etc/npmrc": "registry=WRONG\n//HOST/:_authToken=TOKEN\n", "owner/.npmrc": "registry=URL\n"}, nil},
	"built in":      {"npx", map[string]string{"tools/lib/node_modules/npm/npmrc": "globalconfig=ROOT/npmrc\n", "npmrc": "registry=URL\n_authToken=TOKEN\n"}, nil},
	"moved prefix":  {"npx", map[string]string{"owner/npm/etc/npmrc": "registry=URL\n_authToken=TOKEN\n"}, map[string]string{"NPM_CONFIG_PREFIX": "~/npm"}},
	"moved user":    {"npx", map[string]string{"owner/.npmrc": "registry=WRONG\n", "rc": "registry=URL\n_authToken=TOKEN\n"}, map[string]string{"npm_config_userconfig": "ROOT/rc"}},
	"upper case":    {"npx", map[string]string{"owner/.npmrc": "registry=WRONG\n//HOST/:_authToken=TOKEN\n"}, map[string]string{"NPM_CONFIG_REGISTRY": "URL"}},
	"lower case":    {"npx", nil, map[string]string{"npm_config_@acme:registry": "URL", "npm_config_//HOST/:_authToken": "TOKEN"}},
	"pnpm":          {"pnpm", map[string]string{"owner/.config/pnpm/rc": "registry=URL\n//HOST/:_authToken=TOKEN\n"}, nil},
	"bun":           {"bunx", map[string]string{"owner/.bunfig.toml": "[install.scopes]\nacme = { url = \"URL\", token = \"$SECRET\" }\n"}, map[string]string{"SECRET": "TOKEN"}},
	"pip":           {"pipx", map[string]string{"owner/.pip/pip.conf": "[global]\nindex-url = WRONG\n", "owner/.config/pip/pip.conf": "[global]\nIndex_URL: http://alice:TOKEN@HOST/simple\n"}, nil},
	"pip moved":     {"pipx", map[string]string{"xdg/pip/pip.conf": "# work\n[install]\nextra-index-url =\n    http://alice:TOKEN@HOST\n"}, map[string]string{"XDG_CONFIG_HOME": "ROOT/xdg"}},
	"pip machine":   {"pipx", map[string]string{"xdg/pip/pip.conf": "[global]\nindex-url = http://alice:TOKEN@HOST\n"}, map[string]string{"XDG_CONFIG_DIRS": "ROOT/xdg"}},
	"pip site":      {"pipx", map[string]string{"tools/pip.conf": "[global]\nindex-url = http://alice:TOKEN@HOST\n"}, nil},
	"pip chosen":    {"pipx", map[string]string{"owner/.pip/pip.conf": "[install]\nindex-url = WRONG\n", "my.conf": "[global]\nindex-url = URL/TOKEN/simple\n"}, map[string]string{"PIP_CONFIG_FILE": "ROOT/my.conf"}},
	"pip and netrc": {"pipx", map[string]string{"owner/.netrc": "machine other login bob password no\nmachine 127.0.0.1\n  login alice\n  password TOKEN\n"}, map[string]string{"PIP_INDEX_URL": "URL"}},
	"uv":            {"uvx", map[string]string{"owner/.config/uv/uv.toml": "[[index]]\nurl = \"http://alice:TOKEN@HOST\"\ndefault = true\n"}, nil},
	"uv, older":     {"uvx", map[string]string{"owner/.config/uv/uv.toml": "index-url = \"WRONG\"\nexclude-newer = 2026-01-01T00:00:00Z\n"}, map[string]string{"UV_INDEX_URL": "http://alice:TOKEN@HOST"}},
	"uv, named":     {"uvx", nil, map[string]string{"UV_INDEX": "my-corp=URL", "UV_INDEX_MY_CORP_USERNAME": "alice", "UV_INDEX_MY_CORP_PASSWORD": "TOKEN"}},
}

var savings = map[string]func(string) string{
	"clean":   func(text string) string { return text },
	"Notepad": func(text string) string { return "\uFEFF" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n") },
	"PowerShell": func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	},
}

func TestEveryWordingOfARegistryIsFoundAndItsTokenKept(t *testing.T) {
	for name, wording := range wordings {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			registry := m.serve(func(w http.ResponseWriter, r *http.Request) {
				if got := r.Header.Get("Authorization"); got != "Bearer "+token && got != "Basic "+basic && !strings.HasPrefix(r.URL.Path, "/"+token+"/") {
					w.WriteHeader(http.StatusUnauthorized)
				}
				_, _ = io.WriteString(w, `{"name":"found"}`)
			})
			fill := strings.NewReplacer("URL", registry, "HOST", registry[len("http://"):], "TOKEN", token, "WRONG", m.serve(http.NotFound), "ROOT", m.root, "Index_URL", "Index_URL").Replace
			for name, value := range wording.env {
				t.Setenv(strings.Replace(name, "HOST", fill("HOST"), 1), fill(value))
			}
			for saving, save := range savings {
				for name, text := range wording.files {
					m.write(name, save(fill(text)))
				}
				name := map[bool]string{true: "@acme%2ftool", false: "tool/"}[npmTools.hasAny(wording.command)]
				g := m.start(wording.command)
				if status, body := m.ask(http.MethodGet, g.address()+name); status != http.StatusOK || !strings.Contains(body, "found") {
					t.Errorf("%s: %d %s, with\n%s", saving, status, body, g.copies)
				}
			}
			// Another server is told the registry, and gets no way in.
			if other := m.start("server"); other.copies != "" && !strings.HasPrefix(other.address(), registry) {
				t.Errorf("another server got\n%s", other.copies)
			}
		})
	}
}

func TestARegistryWithNoCredentialsIsNamedAsItIsForAsLongAsTheOwnerUsesIt(t *testing.T) {
	m := newMachine(t)
	m.write("owner/.npmrc", "registry=https://mirror.example/npm/\ncafile=~/ca.pem\nmin-release-age=7\nprefix=~/npm\n")
	m.write("owner/.config/pip/pip.conf", "[global]\nindex-url=https://mirror.example/simple\n")
	g := m.start("npx")
	for _, want := range []string{"\nregistry=https://mirror.example/npm/\n", m.at("owner/ca.pem"), "min-release-age=7", "audit=false", "url = 'https://mirror.example/simple'"} {
		if !strings.Contains(g.copies, want) || strings.Contains(g.copies, "prefix") || len(m.open) > 0 {
			t.Errorf("want %q and no relay, got\n%s", want, g.copies)
		}
	}
	m.must(os.RemoveAll(m.at("owner")))
	if g := m.start("npx"); strings.Contains(g.copies, "mirror.example") || strings.Contains(g.launch, "NPM_CONFIG") {
		t.Errorf("left over: %s %s", g.copies, g.launch)
	}
}

func TestBrokenSettingsStopOnlyWhatNeedsThem(t *testing.T) {
	for _, c := range []struct{ command, file, text, want string }{
		{"npx", ".npmrc", "registry=https://${CORP_HOST}/" + token, "${CORP_HOST}, which is not in Fentaris's environment"},
		{"npx", ".npmrc", "registry=npm.example", "not a valid HTTP address"},
		{"npx", ".npmrc", strings.Repeat("#", maxSettingsBytes+1), "larger than"},
		{"pipx", ".config/pip/pip.conf", "\nindex-url = https://" + token + "@pypi.example", "pip.conf cannot be read (line 2"},
		{"pipx", ".config/pip/pip.conf", "[global]\nindex-url = alice:" + token + "@pypi.example", "not a valid HTTP address"},
		{"uvx", ".config/uv/uv.toml", "\nindex-url = " + token, "uv.toml cannot be read (line 2"},
	} {
		m := newMachine(t)
		m.write("owner/"+c.file, c.text)
		_, err := m.try(c.command)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), m.root) || strings.Contains(err.Error(), token) {
			t.Errorf("want an error with %q, got %v", c.want, err)
		}
		m.start("server")
	}

	m := newMachine(t)
	m.write("owner/.npmrc", "@acme:registry=${ACME_REGISTRY}\n")
	if status, body := m.ask(http.MethodGet, m.start("npx").address()+"@acme%2ftool"); status != http.StatusForbidden || !strings.Contains(body, "ACME_REGISTRY") {
		t.Errorf("a broken scope gave %d %s", status, body)
	}
}

func TestACopyFollowsNoLinkAndYieldsToADeclaredFile(t *testing.T) {
	m := newMachine(t)
	settings := "registry=https://mirror.example/\nsave-exact=true\n"
	m.write("owner/.npmrc", settings)
	m.write("private/home/other", "")
	m.must(os.Symlink(m.at("owner/.npmrc"), m.at("private/home/.npmrc")))
	m.must(os.Symlink(m.at("tools"), m.at("private/home/.config")))
	g := m.start("npx")
	text, _ := os.ReadFile(m.at("owner/.npmrc"))
	if _, err := os.Stat(m.at("tools/.npmrc")); err == nil || string(text) != settings || !strings.HasPrefix(g.copies, copyHeader) {
		t.Errorf("a link was followed: the owner has %q, the server %q", text, g.copies)
	}
	if g, err := m.try("npx", "~/.npmrc"); err != nil || g.copies != "" {
		t.Errorf("in the place of the declared file stands %q (%v)", g.copies, err)
	}
}

func TestTheGlobalNpmrcIsFoundBehindAShim(t *testing.T) {
	m := newMachine(t)
	m.write("manager/shims/node", "#!/bin/sh\necho \"$REAL\"\n")
	m.write("manager/installs/22/etc/npmrc", "registry=https://mirror.example/\n")
	t.Setenv("REAL", m.at("manager/installs/22/bin/node"))
	t.Setenv("PATH", m.at("manager/shims")+":"+m.at("tools/bin"))
	if got := m.start("npx").address(); got != "https://mirror.example/" {
		t.Errorf("the registry is %q", got)
	}
	m.write("manager/shims/node", "#!/bin/sh\nexit 1\n")
	if _, err := m.try("npx"); err == nil || !strings.Contains(err.Error(), "version manager") {
		t.Errorf("a shim that fails gave %v", err)
	}
}

func TestToolsAreFoundBehindWrappers(t *testing.T) {
	for line, want := range map[string]string{
		`/opt/node/bin/npx -y tool`: "npx", `C:\node\NPX.CMD tool`: "npx", `cmd /c npx tool`: "npx", `sh -c cd;"uvx" tool`: "uvx",
		`env A=b /usr/bin/pnpm dlx tool`: "pnpm", `python3 -m pip install`: "pip", `pip3.12 install`: "pip", `node /lib/npm/bin/npx-cli.js`: "npx",
		`server /home/alice/npm --uv npm-helper`: "",
	} {
		words := strings.Fields(line)
		if got := strings.Join(toolsOf(catalog.Launch{Command: words[0], Args: words[1:]}), " "); got != want {
			t.Errorf("%s names %q, want %q", line, got, want)
		}
	}
}

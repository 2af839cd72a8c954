package registry

import (
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestARelayStaysWithinTheHosts(t *testing.T) {
	const mirror, login = "registry=https://mirror.example/\n", "//mirror.example/:_authToken=" + token + "\n"
	for name, c := range map[string]struct{ command, settings, recipe, host, want string }{
		"the public registry stands for the owner's": {"npx", mirror, "", "registry.npmjs.org", "registry.npmjs.org"},
		"and for their index":                        {"uvx", "", "", "pypi.org", "pypi.org"},
		"but not for the recipe's":                   {"npx", login, "https://mirror.example/", "registry.npmjs.org", ""},
		"nor for a program that fetches nothing":     {"server", mirror + login, "", "registry.npmjs.org", ""},
		"the public one needs none":                  {"npx", "", "", "registry.npmjs.org", ""},
		"unless only npm knows the proxy":            {"npx", "proxy=http://proxy.example\n", "", "registry.npmjs.org", "registry.npmjs.org"},
		"a listed one gets its credentials":          {"npx", mirror + login, "", "mirror.example", "mirror.example"},
		"one that is not listed gets no relay":       {"npx", mirror + login, "", "example.com", ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.write("owner/.npmrc", c.settings)
			m.write("owner/.config/pip/pip.conf", "[global]\nindex-url = https://mirror.example/simple\n")
			process := Process{
				Launch: catalog.Launch{Command: c.command, Env: map[string]string{"npm_config_registry": c.recipe}}, Home: m.at("private/home"),
				Sandbox: catalog.Sandbox{Hosts: []string{c.host}}, Allows: catalog.Host{Name: c.host}.Covers,
			}
			supplied, err := m.Supply(process)
			m.must(err)
			defer supplied.Release()
			if supplied.RelayFor != c.want || supplied.Relay.IsValid() != (c.want != "") {
				t.Errorf("the relay is %v, for %q", supplied.Relay, supplied.RelayFor)
			}
		})
	}
}

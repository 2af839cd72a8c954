package edgeproto

import (
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestOnlyWellFormedHostsAndLimitsAreTaken(t *testing.T) {
	verify := func(recipe catalog.Recipe) error {
		return Deployment{MCP: "m", Digest: recipe.Digest(), Recipe: recipe}.Verify()
	}
	stdio := &catalog.Stdio{Command: catalog.Text("server")}
	for _, c := range []struct {
		sandbox catalog.Sandbox
		part    string
	}{
		{catalog.Sandbox{Hosts: []string{"*", "*.example.com:8443", "10.0.0.0/8", "[::1]:80", "xn--bcher-kva.example"}, Memory: catalog.MinMemory}, "sandbox.hosts"},
		{catalog.Sandbox{NoHosts: true}, "sandbox.hosts"},
		{catalog.Sandbox{Memory: catalog.MaxMemory, NoNetwork: true}, "sandbox.memory"},
		{catalog.Sandbox{Processes: catalog.MaxProcesses}, "sandbox.processes"},
	} {
		recipe := catalog.Recipe{Stdio: stdio, Sandbox: c.sandbox}
		if version, part := Needs(recipe); verify(recipe) != nil || version != V6 || part != c.part {
			t.Errorf("%+v: %v, and needs version %d for %s", c.sandbox, verify(recipe), version, part)
		}
		if err := verify(catalog.Recipe{HTTP: &catalog.HTTP{URL: catalog.Text("https://m.example")}, Sandbox: c.sandbox}); !fault.Is(err, fault.Protocol) {
			t.Errorf("%+v on an http server: %v", c.sandbox, err)
		}
	}
	for _, sandbox := range []catalog.Sandbox{
		{Hosts: []string{""}},
		{Hosts: []string{"a.example", "https://b.example"}},
		{Hosts: []string{"аpple.example"}}, // Its first letter is Cyrillic.
		{Hosts: []string{"a.example\x1b[2K"}},
		{Hosts: []string{"::ffff:10.0.0.1"}},
		{Hosts: slices.Repeat([]string{"a.example"}, catalog.MaxHosts+1)},
		{Hosts: []string{"a.example"}, NoHosts: true},
		{Hosts: []string{"a.example"}, NoNetwork: true},
		{Memory: -1},
		{Memory: catalog.MinMemory - 1},
		{Memory: catalog.MaxMemory + 1},
		{Processes: -1},
		{Processes: catalog.MaxProcesses + 1},
	} {
		if err := verify(catalog.Recipe{Stdio: stdio, Sandbox: sandbox}); !fault.Is(err, fault.Protocol) {
			t.Errorf("%.80v: %v", sandbox, err)
		}
	}
}

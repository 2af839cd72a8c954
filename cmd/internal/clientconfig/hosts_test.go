package clientconfig

import (
	"fmt"
	"strings"
	"testing"
)

func sandboxed(launch, network string) string {
	return `{"servers": {"s": {` + launch + `, "sandboxEnabled": true, "sandbox": {"network": {` + network + `}}}}}`
}

func TestAllowedDomainsBecomeHostsThatAllowNoMore(t *testing.T) {
	const server = `"command": "s"`
	container := `"command": "docker", "args": ["run", "-i", "example/s@sha256:` + strings.Repeat("a", 64) + `"]`
	for _, c := range []struct{ launch, network, want, note string }{
		{server, `"allowedDomains": ["API.example.", "*.cdn.example", "localhost:8443", "api.example"]`, "s [*.cdn.example api.example localhost:8443]", "Only Linux enforces hosts"},
		{server, `"allowedDomains": []`, "s offline []", ""},
		{server, `"allowedDomains": ["https://me:hunter2@a.example", "b.example"]`, "s [b.example]", "that are no hosts"},
		{server, `"allowedDomains": ["*.a.example", "x.b.example:8443", "c.example"], "deniedDomains": ["x.a.example", "*.b.example"]`, "s [c.example]", "no exceptions"},
		{server, `"allowedDomains": ["a.example", "10.0.0.1"], "deniedDomains": ["a.*"]`, "s offline []", "no exceptions"},
		{server, `"allowedDomains": [` + strings.Repeat(`"a.example",`, 1024) + `"b.example"]`, "s offline []", "more than 1024"},
		{server + `, "env": {"HTTPS_PROXY": "http://proxy.example"}`, `"allowedDomains": ["a.example"]`, "s [a.example]", "sets HTTPS_PROXY, which was not imported"},
		{`"command": "npx", "args": ["s"]`, `"allowedDomains": ["*.npmjs.org"]`, "npx s [*.npmjs.org]", ""},
		{container, `"allowedDomains": ["a.example"]`, "> offline []", "cannot be enforced in a container"},
	} {
		r := mustImport(t, sandboxed(c.launch, c.network))
		if got := fmt.Sprint(r.launch("s"), " ", r.catalog.MCPs["s"].Recipe.Sandbox.Hosts); !strings.HasSuffix(got, c.want) {
			t.Errorf("%.100s\n got %s\nwant %s", c.network, got, c.want)
		}
		r.expectNotes(c.note)
	}
}

func TestAnImportAddsNoRegistryToHosts(t *testing.T) {
	imported, err := Convert(listPath, []byte(sandboxed(`"command": "uvx", "args": ["s"]`, `"allowedDomains": ["a.example"]`)), disk{})
	if err != nil {
		t.Fatal(err)
	}
	r := compiled(t, imported)
	if r.expectNotes("may not reach pypi.org"); len(r.catalog.MCPs["s"].Recipe.Sandbox.Hosts) != 1 {
		t.Error(r.HCL)
	}
}

package hclspec

import (
	"regexp"
	"sync"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// rootedPath is absolute on some system, or starts at the owner's home.
var rootedPath = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(/|~$|~[/\\]|[A-Za-z]:[/\\]|\\\\)`) })

// strictSettings are those without which a server does not start.
var strictSettings = []string{"hosts", "memory", "processes"}

// decodeSandbox reads an MCP's sandbox block, and notes where its settings stand.
func decodeSandbox(b *block, name string, mcp *catalog.MCP) {
	sandbox := catalog.Sandbox{
		NoNetwork: !b.flag("network", true),
		Read:      b.texts("read"),
		Hosts:     decodeHosts(b),
		Memory:    b.size("memory", "512MiB", catalog.MinMemory, catalog.MaxMemory),
		Processes: b.count("processes", 0, catalog.MaxProcesses),
	}
	sandbox.NoHosts = !b.leftOut("every host", "hosts") && len(sandbox.Hosts) == 0
	for i, path := range sandbox.Read {
		if !rootedPath().MatchString(path) {
			b.errorAt(b.itemPlace("read", i), "Invalid read", "%q must be an absolute path, or start with ~/.", path)
		}
	}
	if sandbox.NoNetwork && sandbox.FiltersHosts() {
		b.fail("hosts", "hosts stands beside network = false", "With no network, a server reaches no host. Keep one of them.")
	}
	mcp.Recipe.Sandbox, mcp.CloudSandbox = sandbox, b.flag("cloud", false)

	b.Sandboxes[name] = map[string]hcl.Range{}
	for _, setting := range append([]string{"cloud"}, strictSettings...) {
		if _, given := b.value(setting); given {
			b.Sandboxes[name][setting] = b.syntax.Body.Attributes[setting].SrcRange
		}
	}
}

// decodeHosts returns each entry in its one spelling.
func decodeHosts(b *block) (hosts []string) {
	const longestEntry = 1024
	texts := b.texts("hosts")
	if len(texts) > catalog.MaxHosts {
		b.invalid("hosts", "It has %d entries, and may have at most %d: join them, as *.example.com and 10.1.0.0/16 do.", len(texts), catalog.MaxHosts)
		return nil
	}
	for i, text := range texts {
		if len(text) > longestEntry {
			b.errorAt(b.itemPlace("hosts", i), "Invalid hosts", "Item %d has %d bytes, which no host has.", i+1, len(text))
		} else if host, err := catalog.ParseHost(text); err != nil {
			b.errorAt(b.itemPlace("hosts", i), "Invalid hosts", "%q is no host. %v", text, err)
		} else {
			hosts = append(hosts, host.String())
		}
	}
	return hosts
}

// settleSandboxes applies the gateway's default, and reports settings that nothing would enforce. It runs once every
// block is read and each recipe has its installations.
func (d *decoder) settleSandboxes() {
	for name, mcp := range d.Catalog.MCPs {
		given := d.Sandboxes[name]
		if _, chosen := given["cloud"]; !chosen {
			mcp.CloudSandbox = d.cloudSandbox
		}
		if mcp.Recipe.Stdio == nil {
			if at, chosen := given["cloud"]; chosen && mcp.CloudSandbox && mcp.Recipe.HTTP != nil {
				d.warnAt(at, "cloud = true does nothing for an http server", "The sandbox confines a process, and an http server is only connected to. Leave it out.")
			}
			mcp.CloudSandbox = false
		}
		for _, setting := range strictSettings {
			at, set := given[setting]
			switch {
			case !set:
			case mcp.Recipe.HTTP != nil:
				d.errorAt(at, setting+" cannot hold for an http server", "The sandbox confines a process, and an http server is only connected to. Leave it out.")
			case usesContainer(mcp.Recipe):
				d.errorAt(at, setting+" cannot hold in a container", "A container is confined by its engine, which is not given this setting. Leave it out, or install the server another way.")
			}
		}
	}
}

func usesContainer(recipe catalog.Recipe) bool {
	for _, install := range recipe.Installs {
		if install.Container != nil {
			return true
		}
	}
	return false
}

package config

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// checkStrict keeps a server with hosts, memory or processes from running where nothing enforces them. It is an error,
// so it depends on no search that the budget could cut short.
func (c *checker) checkStrict(name string) {
	settings := c.Catalog.MCPs[name].NeedsCloudSandbox()
	if len(settings) == 0 {
		return
	}
	why, may := c.table.MayRunInCloud(c.set, name)
	if !may {
		return
	}
	for _, setting := range settings {
		if at, set := c.Sandboxes[name][setting]; set { // An installation is not in the block, and gets a warning.
			c.report(hcl.DiagError, at, fmt.Sprintf("%s would not hold for MCP %q in the cloud", setting, name),
				"It can run in the cloud, since %s. Set cloud = true in its sandbox block, or keep it on devices with placement %q { target = … }.", why, name)
			return
		}
	}
}

// checkSandbox warns where a sandbox block does not do what it seems to.
func (c *checker) checkSandbox(name string, placements []catalog.Placement) {
	mcp := c.Catalog.MCPs[name]
	sandbox := mcp.Recipe.Sandbox
	if sandbox.FiltersHosts() {
		c.checkProxyVariables(name, mcp)
	}
	if sandbox.FiltersHosts() || sandbox.NoNetwork && mcp.CloudSandbox {
		c.checkRegistry(name, mcp)
	}
	const remedy = "Set cloud = true in its sandbox block, or place it on devices for everyone."
	_, _, onDevice := c.onDevice(placements)
	switch {
	case !sandbox.NoNetwork && len(sandbox.Read) == 0 || mcp.CloudSandbox:
	case mcp.Recipe.HTTP != nil:
		c.warnIdle(name, "The sandbox block", "The sandbox confines a process, and an http server is only connected to. Leave the block out.")
	case !onDevice && sandbox.Strict(): // That is an error already.
	case !onDevice && sandbox.NoNetwork:
		c.warnIdle(name, "network = false", "It runs unconfined in the cloud, where it keeps the network. "+remedy)
	case !onDevice:
		c.warnIdle(name, "The sandbox block", "It runs unconfined in the cloud. "+remedy)
	case sandbox.NoNetwork && !sandbox.Strict():
		if who, ok := c.cloudWitness(name); ok {
			c.warn(mcp.Pos, fmt.Sprintf("network = false does not hold for MCP %q in the cloud", name),
				"It can run in the cloud for %s, where it is unconfined and keeps the network. %s", who, remedy)
		}
	}
}

func (c *checker) checkProxyVariables(name string, mcp *catalog.MCP) {
	var replaced []string
	for variable := range mcp.Recipe.Stdio.Env {
		if catalog.IsProxyVariable(variable) {
			replaced = append(replaced, variable)
		}
	}
	if slices.Sort(replaced); len(replaced) > 0 {
		c.warn(mcp.Pos, fmt.Sprintf("hosts replaces %s of MCP %q", some(replaced), name),
			"With hosts, the sandbox sets the proxy variables itself. Take them out of env, and name a company's proxy in the environment of the gateway or the agent.")
	}
}

// checkRegistry warns of a command that downloads its package at each first start, and may not reach it.
func (c *checker) checkRegistry(name string, mcp *catalog.MCP) {
	runner, registry := runnerOf(mcp.Recipe.Stdio)
	if runner == "" {
		return
	}
	const pin = "It could not download its package. Pin the package in an install block, which the server's sandbox does not limit"
	if mcp.Recipe.Sandbox.NoNetwork {
		// On a device the package may be in the cache. In the cloud each person's starts empty.
		if _, may := c.table.MayRunInCloud(c.set, name); may {
			c.warn(mcp.Pos, fmt.Sprintf("MCP %q runs %s in the cloud with no network", name, runner), pin+".")
		}
		return
	}
	registry = slices.DeleteFunc(registry, func(needed string) bool {
		return slices.ContainsFunc(mcp.Recipe.Sandbox.Hosts, func(entry string) bool {
			host, err := catalog.ParseHost(entry)
			return err == nil && host.Covers(catalog.Host{Name: needed, Port: 443})
		})
	})
	if len(registry) > 0 && c.spend(len(mcp.Recipe.Sandbox.Hosts)) {
		c.warn(mcp.Pos, fmt.Sprintf("MCP %q runs %s, and its hosts lack %s", name, runner, registry[0]),
			pin+", or add %s.", strings.Join(registry, " and "))
	}
}

// runnerOf names a command that downloads a package and runs it, and the hosts that it needs by default. It finds none
// if the recipe chooses a registry of its own, or to work offline.
func runnerOf(stdio *catalog.Stdio) (runner string, registry []string) {
	runner = strings.ToLower(path.Base(strings.ReplaceAll(stdio.Command.String(), `\`, "/")))
	runner = strings.TrimSuffix(strings.TrimSuffix(runner, ".exe"), ".cmd")
	if len(stdio.Args) > 0 && slices.Contains([]string{"npm", "pnpm", "bun", "uv", "pipx"}, runner) {
		runner += " " + stdio.Args[0].String()
	}
	switch runner {
	case "npx", "pnpx", "bunx", "npm exec", "npm x", "pnpm dlx", "bun x":
		registry = []string{"registry.npmjs.org"}
	case "uvx", "uv tool", "pipx run":
		registry = []string{"pypi.org", "files.pythonhosted.org"}
	default:
		return "", nil
	}
	options := slices.Collect(maps.Keys(stdio.Env))
	for _, arg := range stdio.Args {
		option, _, _ := strings.Cut(arg.String(), "=")
		options = append(options, option)
	}
	own := []string{
		"--registry", "--index", "--index-url", "--default-index", "--no-index", "--offline", "--no-install",
		"npm_config_registry", "npm_config_offline", "uv_index", "uv_index_url", "uv_default_index", "uv_offline", "pip_index_url",
	}
	if slices.ContainsFunc(options, func(option string) bool { return slices.Contains(own, strings.ToLower(option)) }) {
		return "", nil
	}
	return runner, registry
}

// checkIdleCloud warns of a cloud = true whose MCPs all stay on devices. With for_each, one serves several.
func (c *checker) checkIdleCloud(byMCP map[string][]catalog.Placement) {
	var idle []string
	settled := map[hcl.Range]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Sandboxes)) {
		switch at, written := c.Sandboxes[name]["cloud"]; {
		case !written || !c.Catalog.MCPs[name].CloudSandbox:
		case onlyOnDevices(byMCP[name]):
			idle = append(idle, name)
		default:
			settled[at] = true
		}
	}
	for _, name := range idle {
		if at := c.Sandboxes[name]["cloud"]; !settled[at] {
			settled[at] = true
			c.report(hcl.DiagWarning, at, fmt.Sprintf("cloud = true does nothing for MCP %q", name), "It runs only on devices, which confine it anyway. Leave the setting out.")
		}
	}
}

// checkStoredAccounts warns when a server could read what the gateway keeps for each person: their accounts and the key
// to them, or the path.data of a confined server.
func (c *checker) checkStoredAccounts() {
	inCloud := func(fits func(*catalog.MCP) bool) (names []string) {
		for _, name := range slices.Sorted(maps.Keys(c.Catalog.MCPs)) {
			if fits(c.Catalog.MCPs[name]) && c.spend(1) {
				if _, may := c.table.MayRunInCloud(c.set, name); may {
					names = append(names, name)
				}
			}
		}
		return names
	}
	accounts := inCloud((*catalog.MCP).NeedsAccount)
	data := inCloud(func(mcp *catalog.MCP) bool {
		return mcp.CloudSandbox && mcp.Isolation != catalog.IsolateShared && mcp.Recipe.KeepsData()
	})
	if len(accounts)+len(data) == 0 || !c.spend(1) {
		return
	}
	const remedy = "Set cloud_sandbox = true in the gateway block and remove any cloud = false, or set cloud = true in each server's sandbox block."
	switch unconfined := c.table.Unconfined(c.set); {
	case len(unconfined) == 0:
	case len(accounts) > 0:
		c.warn(c.Catalog.MCPs[unconfined[0]].Pos, "People's accounts are stored beside unconfined servers: "+some(unconfined),
			"The gateway keeps each person's account for %s. A stdio server that runs unconfined in the cloud can read them all, and their key. "+remedy, some(accounts))
	default:
		c.warn(c.Catalog.MCPs[unconfined[0]].Pos, "People's data is stored beside unconfined servers: "+some(unconfined),
			"The gateway keeps each person's path.data for %s. A stdio server that runs unconfined in the cloud can read it all. "+remedy, some(data))
	}
}

// uninstalledInCloud names an installation of an MCP that the cloud cannot make, and says why not.
func uninstalledInCloud(mcp *catalog.MCP) (install, obstacle string) {
	if install, kind := mcp.Recipe.DeviceOnlyInstall(); install != "" {
		return install, "Only a device can use " + kind + ": place the MCP on one."
	}
	if slices.Contains(mcp.NeedsCloudSandbox(), "install") {
		return slices.Sorted(maps.Keys(mcp.Recipe.Installs))[0], "The cloud installs only for a confined server: set cloud = true in its sandbox block, or place it on a device."
	}
	return "", ""
}

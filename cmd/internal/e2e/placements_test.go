package e2e

import (
	"fmt"
	"testing"
)

// host is one MCP named "server", which alice may use with no key, in the cloud or on her device.
type host struct {
	*daemon
	// laptop is nil in the cloud.
	laptop *device
}

// inBothPlaces runs a test with the server in the cloud, and with it on a device. body is the inside of its mcp block.
func inBothPlaces(t *testing.T, body string, test func(t *testing.T, h host), env ...string) {
	for _, target := range []string{"cloud", "personal"} {
		t.Run(target, func(t *testing.T) { test(t, startHost(t, target, body, env...)) })
	}
}

func hostConfig(target, body string) string {
	return fmt.Sprintf(`
		gateway { anonymous_user = "alice" }
		mcp "server" {
			%s
		}
		target "personal" { device = user_default_device() }
		placement "server" { target = %q }
		policy "all" {
			allow "server" {}
		}`, body, target)
}

// startHost adds env to the environment of the gateway and of the agent.
func startHost(t *testing.T, target, body string, env ...string) host {
	return newGateway(t, hostConfig(target, body)).host(target, env...)
}

// host starts a gateway that has a hostConfig, and the device if the target is one.
func (g *daemon) host(target string, env ...string) host {
	h := host{daemon: g}
	h.shell = h.with(env...)
	h.start()
	if target != "cloud" {
		h.laptop = h.newDevice("laptop")
		h.laptop.shell = h.laptop.with(env...)
		h.laptop.join("--subject", "alice")
		h.laptop.start()
		h.laptop.setup("server")
	}
	return h
}

func (h host) open(how dial) *client {
	h.t.Helper()
	how.path = "/mcp/server"
	return h.connect("", how)
}

// runner is the process that starts the server: the gateway or the agent.
func (h host) runner() *process {
	if h.laptop != nil {
		return h.laptop.process
	}
	return h.process
}

func stdioBlock(command string, args ...string) string {
	list := ""
	for _, arg := range args {
		list += fmt.Sprintf("%q, ", arg)
	}
	return fmt.Sprintf("stdio {\n command = %q\n args = [%s]\n}", command, list)
}

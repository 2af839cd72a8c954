package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// nearAndFar has the echo server in the cloud and on a device.
const nearAndFar = `
mcp "servers" {
  for_each = ["near", "far"]
  stdio {
    command = %[1]q
    args    = ["echo"]
  }
}
target "personal" { device = user_default_device() }
placement "far" { target = "personal" }`

// relayConfig has keys, policy and audit on, as they always are.
const relayConfig = nearAndFar + `
group "developers" { members = ["alice"] }
policy "developers" {
  groups = ["developers"]
  allow "*" { tools = ["echo*"] }
  deny "*" { tools = ["delete_*"] }
}
`

// statelessServer is the echo server as one of that era.
const statelessServer = `
mcp "modern" {
  stdio {
    command = %[1]q
    args    = ["stateless-echo"]
  }
}
`

// withDevice is withRig with "far" ready on a device.
func withDevice(ctx context.Context, binary, config string, measure func(*rig) error) error {
	return withRig(ctx, binary, config, func(r *rig) error {
		if err := r.startDevice(ctx, "far"); err != nil {
			return err
		}
		return measure(r)
	})
}

// through is a legacy client of one MCP on the rig's gateway.
func (r *rig) through(name, mcp string) subject {
	return subject{name: name, url: r.url + "/mcp", token: r.key, tool: mcp + "__echo0"}
}

func (s subject) stateless() subject {
	s.era = mcpwire.Stateless
	return s
}

// baseline starts this program in a role, as a subject.
func (r *rig) baseline(ctx context.Context, name, role string, args ...string) (subject, error) {
	url, err := r.startBaseline(ctx, role, args...)
	return subject{name: name, url: url, token: r.key, tool: "echo0"}, err
}

// relay compares calls through Fentaris with the floor, and with a bridge made from the official SDK. Another build, if
// FENTARIS_BENCH_BASE names one, takes the place of that bridge.
func relay(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("relay", args)
	if err != nil {
		return err
	}
	return withDevice(ctx, binary, relayConfig, func(r *rig) error {
		floor, err := r.baseline(ctx, "Floor", "floor")
		if err != nil {
			return err
		}
		subjects := []subject{floor, r.through("Cloud", "near"), r.through("Through a device", "far")}
		if base := os.Getenv("FENTARIS_BENCH_BASE"); base != "" {
			return withDevice(ctx, base, relayConfig, func(r *rig) error {
				return turns.compare(ctx, append(subjects, r.through("Base, cloud", "near"), r.through("Base, device", "far")), allCalls)
			})
		}
		bridge, err := r.baseline(ctx, "SDK bridge", "sdk-bridge")
		if err != nil {
			return err
		}
		return turns.compare(ctx, append(subjects, bridge), allCalls)
	})
}

// eras compares stateless clients with legacy ones, in the cloud and through a device.
func eras(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("eras", args)
	if err != nil {
		return err
	}
	return withDevice(ctx, binary, relayConfig+statelessServer, func(r *rig) error {
		cloud := []subject{r.through("Legacy, cloud", "near"), r.through("Stateless client, cloud", "near").stateless(), r.through("Stateless client and server", "modern").stateless()}
		if err := turns.compare(ctx, cloud, allCalls); err != nil {
			return err
		}
		fmt.Println()
		return turns.compare(ctx, []subject{r.through("Legacy, through a device", "far"), r.through("Stateless client, device", "far").stateless()}, allCalls)
	})
}

// withHosted is withDevice with one more MCP, "web", which is the echo server over HTTP. Measure also gets its address.
func withHosted(ctx context.Context, binary string, measure func(r *rig, url string) error) error {
	var others rig
	defer func() { kill(others.started...) }()
	url, err := others.startBaseline(ctx, "hosted")
	if err != nil {
		return err
	}
	web := fmt.Sprintf("mcp \"web\" {\n  http {\n    url = %q\n    headers = { Authorization = \"Bearer any\" }\n  }\n}\n", url)
	return withDevice(ctx, binary, relayConfig+web, func(r *rig) error { return measure(r, url) })
}

// overHTTP compares calls to an HTTP server through Fentaris with those through the floor, and with direct ones.
func overHTTP(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("http", args)
	if err != nil {
		return err
	}
	return withHosted(ctx, binary, func(r *rig, url string) error {
		floor, err := r.baseline(ctx, "Floor to HTTP", "http-floor", url)
		if err != nil {
			return err
		}
		return turns.compare(ctx, []subject{floor, r.through("Cloud", "web"), {name: "Directly", url: url, token: r.key, tool: "echo0"}}, allCalls)
	})
}

// first compares the first calls of new sessions. There are few, since a stateless session stays until it is idle.
func first(ctx context.Context, binary string, args []string) error {
	if len(args) > 0 {
		return errors.New("it takes no flags")
	}
	return withHosted(ctx, binary, func(r *rig, _ string) error {
		floor, err := r.baseline(ctx, "Floor", "floor")
		if err != nil {
			return err
		}
		legacy := []subject{r.through("Cloud", "near"), r.through("Through a device", "far"), r.through("To an HTTP server", "web")}
		return compareStarts(ctx, slices.Concat([]subject{floor}, legacy, []subject{r.through("Cloud, stateless", "near").stateless()}), 31)
	})
}

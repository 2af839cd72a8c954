package main

import (
	"context"
	"slices"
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

// relay compares calls through Fentaris with the floor and with a bridge made from the official SDK.
func relay(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("relay", args)
	if err != nil {
		return err
	}
	return withRig(ctx, binary, relayConfig, func(r *rig) error {
		subjects, err := r.subjects(ctx)
		if err != nil {
			return err
		}
		return turns.compare(ctx, subjects, slices.Concat(smallCalls, largeCalls))
	})
}

// subjects starts what is compared. The floor comes first.
func (r *rig) subjects(ctx context.Context) ([]subject, error) {
	var subjects []subject
	for _, baseline := range []struct{ name, role string }{{"Floor", "floor"}, {"SDK bridge", "sdk-bridge"}} {
		url, err := r.startBaseline(ctx, baseline.role)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject{baseline.name, url, r.key, "echo0"})
	}
	return append(subjects,
		subject{"Fentaris, cloud", r.url + "/mcp", r.key, "near__echo0"},
		subject{"Fentaris, through a device", r.url + "/mcp", r.key, "far__echo0"},
	), r.startDevice(ctx, "far")
}

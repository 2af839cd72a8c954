package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const listConfig = `
mcp "servers" {
  for_each = [for i in range(100) : "server${i}"]
  stdio {
    command = %[1]q
    args    = ["echo", "20"]
  }
}
policy "everyone" {
  allow "*" { tools = ["echo*"] }
}
`

// list measures tools/list over 100 servers with 20 tools each, once their manifests are known.
func list(ctx context.Context, binary string, _ []string) error {
	return withRig(ctx, binary, listConfig, func(r *rig) error {
		s, err := openSession(ctx, subject{name: "the gateway", url: r.url + "/mcp", token: r.key})
		if err != nil {
			return err
		}
		request := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		if err := await(ctx, "2,000 tools are listed", func() bool {
			return s.post(ctx, request, false) == nil && bytes.Count(s.answer.Bytes(), []byte(`"inputSchema"`)) == 2000
		}); err != nil {
			return err
		}
		times, err := s.repeat(ctx, request, []byte("server99__echo19"), time.Now().Add(2*time.Second))
		if err != nil {
			return err
		}
		fmt.Printf("`tools/list` of 2,000 tools on 100 servers (%d KiB): %s\n", s.answer.Len()>>10, median(times).Round(10*time.Microsecond))
		return nil
	})
}

// idle measures a gateway and its connected agent while nothing is called. It reads /proc, so it needs Linux.
func idle(ctx context.Context, binary string, _ []string) error {
	const span = 20 * time.Second
	return withDevice(ctx, binary, relayConfig, func(r *rig) error {
		time.Sleep(3 * time.Second)
		before, _ := r.footprints() // The second reading reports a failure.
		time.Sleep(span)
		after, err := r.footprints()
		if err != nil {
			return err
		}
		fmt.Println("| Idle | Resident memory | Of which its own, not the binary's pages | CPU |\n| --- | --- | --- | --- |")
		names := []string{"Gateway", "Agent"}
		for i, now := range after {
			fmt.Printf("| %s | %.1f MiB | %.1f MiB | %.2f%% of a core |\n", names[i], now.resident, now.anonymous, 100*(now.cpu-before[i].cpu)/span.Seconds())
		}
		return nil
	})
}

// footprint is a process's memory in MiB, and the seconds of CPU that it has used.
type footprint struct{ resident, peak, anonymous, cpu float64 }

// footprints returns the gateway's and the agent's.
func (r *rig) footprints() ([2]footprint, error) {
	gateway, gatewayErr := footprintOf(r.gateway.Process.Pid)
	agent, agentErr := footprintOf(r.agent.Process.Pid)
	return [2]footprint{gateway, agent}, cmp.Or(gatewayErr, agentErr)
}

func footprintOf(pid int) (footprint, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return footprint{}, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return footprint{}, err
	}
	field := func(text []byte, after string, index int) float64 {
		_, rest, _ := strings.Cut(string(text), after)
		value, _ := strconv.ParseFloat(strings.Fields(rest)[index], 64)
		return value
	}
	const userTicks, systemTicks, ticksPerSecond = 11, 12, 100
	return footprint{
		resident: field(status, "VmRSS:", 0) / 1024, peak: field(status, "VmHWM:", 0) / 1024, anonymous: field(status, "RssAnon:", 0) / 1024,
		cpu: (field(stat, ") ", userTicks) + field(stat, ") ", systemTicks)) / ticksPerSecond,
	}, nil
}

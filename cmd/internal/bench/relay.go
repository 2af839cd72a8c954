package main

import (
	"context"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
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

const parallelSessions = 16

// workload is one row of the table. Its figure is a median latency in microseconds, or calls a second.
type workload struct {
	name, unit     string
	sessions, size int
}

var workloads = []workload{
	{"1 session, 64 B, median latency", "µs", 1, 64},
	{"16 sessions, 64 B, throughput", "calls/s", parallelSessions, 64},
	{"1 MiB each way, median latency", "µs", 1, 1 << 20},
}

// relay compares calls through Fentaris with the floor and with a bridge made from the official SDK.
func relay(ctx context.Context, binary string, args []string) error {
	flags := flag.NewFlagSet("relay", flag.ContinueOnError)
	rounds := flags.Int("rounds", 15, "how many times each subject takes its turn")
	turn := flags.Duration("turn", 600*time.Millisecond, "how long a turn lasts")
	if err := flags.Parse(args); err != nil {
		return err
	}
	return withRig(ctx, binary, relayConfig, func(r *rig) error {
		subjects, err := r.subjects(ctx)
		if err != nil {
			return err
		}
		sessions := make([][]*session, len(subjects))
		for i, to := range subjects {
			for range parallelSessions {
				s, err := openSession(ctx, to)
				if err == nil {
					_, err = s.echo(ctx, 64, time.Now().Add(20*time.Millisecond))
				}
				if err != nil {
					return err
				}
				sessions[i] = append(sessions[i], s)
			}
		}
		fmt.Println("| Work | Floor | SDK bridge | Fentaris, cloud | Fentaris, through a device |\n| --- | --- | --- | --- | --- |")
		for _, work := range workloads {
			if err := work.compare(ctx, sessions, max(*rounds, 1), *turn); err != nil {
				return err
			}
		}
		return nil
	})
}

// subjects starts what is compared. The floor comes first.
func (r *rig) subjects(ctx context.Context) ([]subject, error) {
	var subjects []subject
	for _, role := range []string{"floor", "sdk-bridge"} {
		url, err := r.startBaseline(ctx, role)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject{role, url, r.key, "echo0"})
	}
	return append(subjects, subject{"cloud", r.url + "/mcp", r.key, "near__echo0"}, subject{"device", r.url + "/mcp", r.key, "far__echo0"}),
		r.startDevice(ctx, "far")
}

// compare prints one row. Subjects take turns, and each ratio is the median of those within a round, so that a noisy
// moment counts against all alike.
func (w workload) compare(ctx context.Context, sessions [][]*session, rounds int, turn time.Duration) error {
	figures, ratios := make([][]float64, len(sessions)), make([][]float64, len(sessions))
	for round := range rounds {
		for i := range sessions {
			figure, err := w.measure(ctx, sessions[i][:w.sessions], turn)
			if err != nil {
				return err
			}
			figures[i] = append(figures[i], figure)
			ratios[i] = append(ratios[i], figure/figures[0][round])
			time.Sleep(turn / 2) // The last audit batch is written before another subject's turn.
		}
	}
	fmt.Printf("| %s | %.0f %s |", w.name, median(figures[0]), w.unit)
	for i := 1; i < len(sessions); i++ {
		fmt.Printf(" %.0f (%.2f×) |", median(figures[i]), median(ratios[i]))
	}
	fmt.Println()
	return nil
}

func (w workload) measure(ctx context.Context, sessions []*session, turn time.Duration) (float64, error) {
	began := time.Now()
	if len(sessions) == 1 {
		times, err := sessions[0].echo(ctx, w.size, began.Add(turn))
		if err != nil {
			return 0, err
		}
		return median(times).Seconds() * 1e6, nil
	}
	var calls atomic.Int64
	var callers errgroup.Group
	for _, s := range sessions {
		callers.Go(func() error {
			times, err := s.echo(ctx, w.size, began.Add(turn))
			calls.Add(int64(len(times)))
			return err
		})
	}
	err := callers.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds(), err
}

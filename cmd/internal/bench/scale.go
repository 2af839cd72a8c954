package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const maxSimulated = 10_000

// scale measures one real gateway process with fleets of simulated agents on loopback, and prints a Markdown table.
func scale(ctx context.Context, binary string, args []string) error {
	flags := flag.NewFlagSet("scale", flag.ContinueOnError)
	sizes := flags.String("agents", "500,5000", "the sizes of fleet to measure")
	if err := flags.Parse(args); err != nil {
		return err
	}
	fmt.Println("| Agents | Memory before | Memory for each | Idle CPU | Apply acknowledged | All back after `kill -9` | Cloud calls meanwhile |")
	fmt.Println("| --- | --- | --- | --- | --- | --- | --- |")
	for size := range strings.SplitSeq(*sizes, ",") {
		count, err := strconv.Atoi(size)
		if err != nil || count < 1 || count > maxSimulated {
			return fmt.Errorf("-agents takes numbers from 1 to %d, not %q", maxSimulated, size)
		}
		if err := withRig(ctx, binary, fleetConfig(0), func(r *rig) error { return r.measureFleet(ctx, count) }, "--watch=false"); err != nil {
			return fmt.Errorf("with %d agents: %w", count, err)
		}
	}
	return nil
}

// fleetConfig has one MCP on every device of a pool, whose recipe changes with the revision, and one in the cloud.
func fleetConfig(revision int) string {
	return `
mcp "build" {
  stdio { command = "build-server-` + strconv.Itoa(revision) + `" }
}
mcp "files" {
  stdio {
    command = "fentaris"
    args    = ["mcp", "files", %[2]q]
  }
}
pool "all" {}
target "all" { device = pool("all") }
placement "build" { target = "all" }
policy "everyone" {
  allow "*" {}
}
`
}

// usage returns the gateway's resident memory in bytes, and the seconds of CPU that it has used.
func (r *rig) usage(ctx context.Context) (memory, cpu float64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.admin.URL()+"/metrics", nil)
	if err != nil {
		return 0, 0, err
	}
	response, err := r.admin.HTTPClient().Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	values := map[string]float64{}
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		name, value, _ := strings.Cut(lines.Text(), " ")
		values[name], _ = strconv.ParseFloat(value, 64)
	}
	if values["process_resident_memory_bytes"] == 0 {
		return 0, 0, errors.New("the gateway does not report its memory on this platform")
	}
	return values["process_resident_memory_bytes"], values["process_cpu_seconds_total"], nil
}

func (r *rig) awaitOnline(ctx context.Context, connected *atomic.Int64, count int) error {
	return await(ctx, "every agent is online", func() bool {
		if connected.Load() < int64(count) {
			return false // Asking the gateway would slow it down.
		}
		status, err := adminapi.GetStatus.Call(ctx, r.admin, adminapi.None{})
		return err == nil && status.DevicesOnline == count
	})
}

func (r *rig) measureFleet(ctx context.Context, count int) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	before, _, err := r.usage(ctx)
	if err != nil {
		return err
	}

	var connected atomic.Int64
	token, err := adminapi.CreateJoinToken.Call(ctx, r.admin, adminapi.JoinTokenRequest{Pools: []string{"all"}, Uses: count})
	if err != nil {
		return err
	}
	err = r.enrol(ctx, count, func(int) (adminapi.JoinToken, error) { return token, nil }, func(a *simulatedAgent) { running.Go(func() { a.run(ctx, &connected) }) })
	if err == nil {
		err = r.awaitOnline(ctx, &connected, count)
	}
	if err != nil {
		return err
	}
	acknowledged, err := r.timeApplies(ctx)
	if err != nil {
		return err
	}
	memory, busy, err := r.idleFleet(ctx)
	if err != nil {
		return err
	}
	back, calls, err := r.timeRestart(ctx, &connected, count)
	if err != nil {
		return err
	}
	fmt.Printf("| %d | %.0f MiB | %.0f KiB | %.1f%% of a core | %s | %s | %s |\n", count, before/(1<<20), (memory-before)/float64(count)/(1<<10),
		100*busy, acknowledged.Round(time.Millisecond), back.Round(10*time.Millisecond), calls)
	return nil
}

func (r *rig) enrol(ctx context.Context, count int, tokenFor func(agent int) (adminapi.JoinToken, error), start func(*simulatedAgent)) error {
	const atOnce = 8
	finder := edgeproto.Client{HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: atOnce}}}
	if err := finder.Discover(ctx, r.url); err != nil {
		return err
	}
	var joining errgroup.Group
	joining.SetLimit(atOnce)
	for i := range count {
		joining.Go(func() error {
			token, err := tokenFor(i)
			if err != nil {
				return err
			}
			a, err := enrolSimulated(ctx, finder.HTTP, finder.BaseURL, token.Token, fmt.Sprint("builder-", i))
			if err == nil {
				start(a)
			}
			return err
		})
	}
	return joining.Wait()
}

// timeApplies returns the median time from sending a change of every device's recipe until all have acknowledged it.
func (r *rig) timeApplies(ctx context.Context) (time.Duration, error) {
	var times []time.Duration
	for revision := 1; revision <= 5; revision++ {
		time.Sleep(2 * time.Second) // The last round's reports are saved meanwhile.
		began := time.Now()
		applied, err := adminapi.Apply.Call(ctx, r.admin, adminapi.ApplyRequest{
			Candidate: adminapi.Candidate{Sources: &config.Sources{Files: map[string]string{"main.hcl": r.fill(fleetConfig(revision))}}},
			Wait:      catalog.Duration(time.Minute),
		})
		if err != nil {
			return 0, err
		} else if !applied.Changed || len(applied.Unacknowledged) > 0 {
			return 0, fmt.Errorf("an apply changed nothing, or %d devices did not acknowledge it", len(applied.Unacknowledged))
		}
		times = append(times, time.Since(began))
	}
	return median(times), nil
}

// idleFleet returns the gateway's memory and its share of a core, over one round of heartbeats.
func (r *rig) idleFleet(ctx context.Context) (memory, busy float64, _ error) {
	time.Sleep(3 * time.Second)
	_, start, err := r.usage(ctx)
	if err != nil {
		return 0, 0, err
	}
	time.Sleep(edgeproto.HeartbeatInterval)
	memory, end, err := r.usage(ctx)
	return memory, (end - start) / edgeproto.HeartbeatInterval.Seconds(), err
}

// timeRestart returns how long the fleet takes to come back from a crash, and how cloud calls fare once the gateway
// serves again.
func (r *rig) timeRestart(ctx context.Context, connected *atomic.Int64, count int) (time.Duration, string, error) {
	user, err := adminapi.Remote(r.url, func(context.Context) (string, error) { return r.key, nil })
	if err != nil {
		return 0, "", err
	}
	began := time.Now()
	kill(r.gateway)
	if err := r.serve(ctx, strings.TrimPrefix(r.url, "http://")); err != nil {
		return 0, "", err
	}
	var took atomic.Int64
	var both errgroup.Group
	both.Go(func() error {
		defer func() { took.Store(int64(time.Since(began))) }()
		return r.awaitOnline(ctx, connected, count)
	})
	var times []time.Duration
	both.Go(func() error {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).
			Connect(ctx, &mcp.StreamableClientTransport{Endpoint: user.URL() + "/mcp/files", HTTPClient: user.HTTPClient()}, nil)
		if err != nil {
			return err
		}
		defer session.Close()
		for ; took.Load() == 0 || len(times) == 0; time.Sleep(10 * time.Millisecond) {
			sent := time.Now()
			result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "list_files"})
			if err != nil || result.IsError {
				return errors.Join(errors.New("a cloud call failed"), err)
			}
			times = append(times, time.Since(sent))
		}
		return nil
	})
	if err := both.Wait(); err != nil {
		return 0, "", err
	}
	return time.Duration(took.Load()), fmt.Sprintf("all %d answered; median %s, slowest %s",
		len(times), median(times).Round(100*time.Microsecond), slices.Max(times).Round(time.Millisecond)), nil
}

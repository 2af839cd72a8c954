// Package servers answers for the state of servers. It follows what devices report, tries a server when asked to, gathers
// what every gateway has seen, and describes as much of that as the asker may know.
package servers

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
)

// settling is the least time between two passes over the devices that have changed.
const settling = 20 * time.Millisecond

// Options are the parts that a Monitor works with.
type Options struct {
	Tracker *health.Tracker
	Router  *routing.Router
	Fleet   *fleet.Fleet
	Node    *cluster.Node
	Catalog *live.Catalog
	Users   *auth.Service
}

// Monitor answers for one gateway, and asks the others.
type Monitor struct {
	Options
	// running bounds the probes of devices, which outlast their askers. Those of one server share a flight.
	running context.Context
	flights singleflight.Group

	// changed holds the IDs of the devices that are due for a review.
	changed sync.Map
	due     syncs.Signal
	// reviewing keeps an older word of a device from overtaking a newer one.
	reviewing sync.Mutex
	// reviewed holds the stamp of each device as it was at its last review.
	reviewed map[string]uint64
}

// New returns a Monitor, whose probes end with ctx.
func New(ctx context.Context, options Options) *Monitor {
	m := &Monitor{Options: options, running: ctx, due: syncs.NewSignal(), reviewed: map[string]uint64{}}
	m.Node.Answer(service, m.answer)
	m.Fleet.OnChange(m.noteChange)
	return m
}

func (m *Monitor) noteChange(deviceID string) {
	m.changed.Store(deviceID, nil)
	m.due.Raise()
}

// Follow passes on to the Tracker what devices report, until ctx ends.
func (m *Monitor) Follow(ctx context.Context) {
	m.due.Serve(ctx, settling, func() {
		for id := range m.changed.Range {
			m.changed.Delete(id)
			m.review(id.(string))
		}
	})
}

// review brings the Tracker up to date on a device. Nothing is kept of one that is not online.
func (m *Monitor) review(deviceID string) {
	m.reviewing.Lock()
	defer m.reviewing.Unlock()
	version := m.Catalog.Current().Version
	device, enrolled := m.Fleet.Device(deviceID)
	m.reviewed[deviceID] = stampOf(&device, version)
	if !enrolled || device.Status == fleet.Revoked {
		delete(m.reviewed, deviceID)
	}
	if device.Status != fleet.Online {
		device.Deployments = nil
	}
	m.Tracker.Forget(deviceID, func(mcp string) bool {
		_, holds := device.Deployment(mcp)
		return holds
	})
	for _, deployment := range device.Deployments {
		checked, obstacle := m.Fleet.Check(deviceID, deployment.MCP)
		m.Tracker.Reported(backend.Route{MCP: deployment.MCP, DeviceID: deviceID, Device: device.Name, Digest: checked.Digest}, obstacle)
	}
}

// reviewChanged reviews those of some devices whose change Follow has not come to yet.
func (m *Monitor) reviewChanged(devices []*fleet.Device, version int64) {
	for _, device := range devices {
		m.reviewing.Lock()
		last := m.reviewed[device.ID]
		m.reviewing.Unlock()
		if last != stampOf(device, version) {
			m.review(device.ID)
		}
	}
}

var stampSeed = maphash.MakeSeed()

// stampOf changes with all that Fleet.Check goes by. What it misses, Follow still brings a moment later.
func stampOf(device *fleet.Device, version int64) uint64 {
	stamp := maphash.Comparable(stampSeed, [...]string{device.Name, string(device.Status)}) + maphash.Comparable(stampSeed, [...]int64{version, device.Generation})
	for _, d := range device.Deployments {
		stamp += maphash.Comparable(stampSeed, [...]string{d.MCP, d.Serving, string(d.Readiness), d.Detail})
	}
	return stamp
}

// The names of the health checks.
const (
	CloudCheck  = "cloud_servers"
	DeviceCheck = "device_servers"
)

// Health counts the servers that this gateway has seen fail. Anyone may read it, so it names none.
func (m *Monitor) Health() []telemetry.Check {
	var inCloud, onDevices int
	for _, state := range m.Tracker.States("") {
		switch {
		case state.Status() != health.Failing || state.Failure.Kind == health.Waiting:
		case state.DeviceID == "":
			inCloud++
		default:
			onDevices++
		}
	}
	return []telemetry.Check{check(CloudCheck, inCloud), check(DeviceCheck, onDevices)}
}

func check(name string, failing int) telemetry.Check {
	if failing == 0 {
		return telemetry.Check{Name: name, Status: telemetry.Healthy}
	}
	return telemetry.Check{Name: name, Status: telemetry.Degraded, Detail: fmt.Sprintf("%d failing: see `fentaris servers`", failing)}
}

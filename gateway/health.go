package gateway

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// checks runs every health check. None does I/O.
func (g *Gateway) checks() []telemetry.Check {
	checks := []telemetry.Check{g.checkGateway(), g.checkStore(), g.checkBroker(), g.checkCatalog(), g.parts.Audit.Health()}
	return slices.Concat(checks, g.parts.Proxy.Health(), g.parts.Fleet.Health(), g.control.Health())
}

// checkGateway is unhealthy exactly when a load balancer should send the gateway nothing.
func (g *Gateway) checkGateway() telemetry.Check {
	check := telemetry.Check{Name: "gateway", Status: telemetry.Unhealthy}
	switch {
	case g.draining.Load():
		check.Detail = "it is stopping"
	case g.parts.DB.Fresh() != nil:
		check.Detail = "it cannot follow its database, and refuses calls until it can"
	case g.node.Partitioned():
		check.Detail = "it is cut off from the other gateways, which have taken over its sessions and devices"
	case g.parts.Catalog.Err() != nil:
		check.Detail = "it cannot load the newest catalog: upgrade this gateway"
	case !g.parts.DB.Shared():
		check.Status, check.Detail = telemetry.Degraded, "local mode is a single process: use managed mode to survive the loss of one"
	default:
		check.Status = telemetry.Healthy
	}
	return check
}

func (g *Gateway) checkCatalog() telemetry.Check {
	version := g.parts.Catalog.Current().Version
	check := telemetry.Check{Name: "catalog", Status: telemetry.Degraded}
	switch {
	case version == 0:
		check.Detail = "nothing has been applied yet"
	case g.parts.Catalog.Status().ReloadError != "":
		check.Detail = fmt.Sprintf("the folder has errors, so version %d keeps serving", version)
	default:
		check.Status, check.Detail = telemetry.Healthy, fmt.Sprintf("version %d", version)
	}
	return check
}

// status describes the gateway itself. The operator API adds what it knows of devices, sessions and tools.
func (g *Gateway) status() adminapi.Status {
	current, watching, checks := g.parts.Catalog.Current(), g.parts.Catalog.Status(), g.checks()
	status := adminapi.Status{
		Version: current.Version, Digest: current.Catalog.Digest(), Mode: "local", URL: g.URL(),
		Health: telemetry.Worst(checks), Checks: checks, ReloadError: watching.ReloadError, WatchPaused: watching.WatchPaused,
	}
	if g.parts.DB.Shared() {
		status.Mode = "managed"
	}
	return status
}

// recentChecks keeps results for a second: some checks walk the whole fleet, and anyone may ask for them.
type recentChecks struct {
	mu     sync.Mutex
	at     time.Time
	checks []telemetry.Check
}

func (r *recentChecks) get(run func() []telemetry.Check) []telemetry.Check {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) > time.Second {
		r.at, r.checks = time.Now(), run()
	}
	return r.checks
}

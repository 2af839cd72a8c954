package fleet

import (
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
)

// handle takes in one control message. Whatever it says is about the device that the link belongs to, and counts only
// for what that device was asked to hold.
func (c *connection) handle(message edgeproto.Message) error {
	switch {
	case message.Heartbeat != nil:
		c.heartbeat(message.Heartbeat)
	case message.Status != nil:
		return c.status(message.Status)
	case message.Manifest != nil:
		c.manifest(message.Manifest)
	case message.Lifecycle != nil:
		c.lifecycle(message.Lifecycle)
	case message.Visits != nil:
		return c.visits(message.Visits)
	case message != edgeproto.Message{}:
		return fmt.Errorf("%w: it sent a message that is not an agent's to send", edgeproto.ErrProtocol)
	}
	return nil
}

func (c *connection) sentDeployment(mcp string) *desired.Deployment {
	c.entry.mu.Lock()
	defer c.entry.mu.Unlock()
	return c.sent[mcp]
}

func (c *connection) heartbeat(beat *edgeproto.Heartbeat) {
	if c.entry.connection() == c && c.link.Welcome.Version >= edgeproto.V2 {
		c.entry.setWorkloads(beat.Workloads)
	}
	if beat.Facts != nil {
		facts := beat.Facts.Bounded()
		c.update(func(r *report) { r.Facts = facts })
	}
}

func (c *connection) status(status *edgeproto.Status) (err error) {
	statuses := map[string]edgeproto.DeploymentStatus{}
	for _, reported := range status.Deployments {
		if _, repeated := statuses[reported.MCP]; !repeated {
			if want := c.sentDeployment(reported.MCP); want != nil {
				statuses[want.Name] = sanitise(want, reported)
			}
		}
	}
	var before report
	taken := false
	c.update(func(r *report) {
		if status.DesiredVersion > r.DesiredVersion {
			err = fmt.Errorf("%w: it acknowledged a desired state that it was never sent", edgeproto.ErrProtocol)
			return
		}
		before, taken = *r, c.sent != nil
		if !taken {
			return
		}
		r.Statuses, r.AckedVersion = statuses, max(status.DesiredVersion, 0)
		if r.Presence != Online {
			r.Presence, r.Since = Online, time.Now()
		}
	})
	if !taken {
		return err
	}
	if before.Presence != Online {
		c.info("device.connected", slog.Int("protocol", int(c.link.Welcome.Version)))
	}
	if before.AckedVersion != status.DesiredVersion {
		c.debug("device.reconciled", slog.Int64("version", status.DesiredVersion))
	}
	for mcp, now := range statuses {
		if now.Readiness != before.Statuses[mcp].Readiness {
			c.debug("deployment.changed", slog.String("mcp", mcp), slog.String("readiness", string(now.Readiness)), slog.String("detail", now.Detail))
		}
	}
	return nil
}

func (c *connection) manifest(sent *edgeproto.Manifest) {
	if c.sentDeployment(sent.MCP) == nil {
		return // It may have crossed the desired state that took the MCP away.
	}
	hash, encoded, err := c.fleet.manifests.Add(sent.Content)
	ref := manifestRef{Digest: edgeproto.Detail(sent.Digest, maxWord), Hash: hash}
	if err != nil {
		ref.Problem = err.Error()
		c.warn("device.manifest_refused", slog.String("mcp", sent.MCP), slog.Any("error", err))
	}
	c.update(func(r *report) {
		if c.sent[sent.MCP] == nil {
			return
		}
		// The first on each link is saved even if it is not new, which mends a cache that has lost it.
		if !c.saved[sent.MCP] || r.Manifests[sent.MCP].Hash != hash {
			c.saved[sent.MCP] = true
			c.fleet.saver.queueManifest(c.entry.id, sent.MCP, encoded)
		}
		refs := map[string]manifestRef{}
		maps.Copy(refs, r.Manifests)
		refs[sent.MCP], r.Manifests = ref, refs
	})
}

func (c *connection) lifecycle(event *edgeproto.Lifecycle) {
	if event.MCP != "" && c.sentDeployment(event.MCP) == nil {
		return
	}
	// The names label a metric, so only known ones pass.
	emit := c.info
	switch event.Event {
	case edgeproto.WorkloadStarted, edgeproto.WorkloadStopped:
		emit = c.debug
	case edgeproto.WorkloadFailed, edgeproto.InstallationFailed:
		emit = c.warn
	case edgeproto.InstallationActivated, edgeproto.InstallationRemoved:
	default:
		return
	}
	emit(string(event.Event), slog.String("mcp", event.MCP), slog.String("digest", edgeproto.Detail(event.Digest, maxWord)),
		slog.String("detail", edgeproto.Detail(event.Detail, edgeproto.MaxDetail)))
}

package supervisor

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// probeLimit outlasts a server's start timeout, which a first download may need all of.
const probeLimit = 6 * time.Minute

var lenientText = jsontext.AllowInvalidUTF8(true)

// savedManifest lets a restarted agent serve at once, while it probes again.
type savedManifest struct {
	Fingerprint string `json:"fingerprint"`
	Content     string `json:"content"`
}

func (s *Supervisor) manifestPath(mcp string) string {
	return filepath.Join(s.Admitter.Store.StateDir, manifestsFolder, statefile.Name(mcp)+".json")
}

// probe starts the server once, in the background, to learn what it offers. The caller is reconciling.
func (s *Supervisor) probe(e *edition) {
	e.probing = true
	var last *upstream.Manifest
	if e.manifest != nil {
		_ = json.Unmarshal(e.manifest.Content, &last, lenientText) // Without it, a slow list is empty for a while.
	}
	s.background.Go(func() {
		listed, err := s.readManifest(e, last)
		if e.ctx.Err() != nil {
			return
		}
		if upstream.MadeWay(err) && last != nil {
			listed, err = last, nil // A session runs the one copy that there can be.
		}
		content, failure := encodeManifest(e.mcp, listed)
		if err != nil && listed == nil {
			failure = obstacleOf(e.privacy.fault(err, fault.Workload))
		}
		if failure != nil {
			e.log.Add("fentaris: " + failure.Detail)
			s.announce(edgeproto.WorkloadFailed, e, failure.Detail)
		}
		s.reconciling.Lock()
		defer s.stale.Raise()
		defer s.reconciling.Unlock()
		if e.probing, e.failure = false, failure; failure == nil {
			s.serveManifest(e, content)
		}
		if failure == nil && err == nil {
			e.failures = 0
			return
		}
		wait := syncs.Backoff(s.Recheck, 32*s.Recheck, e.failures)
		e.failures, e.retryAt = e.failures+1, time.Now().Add(wait)
		time.AfterFunc(wait, s.stale.Raise)
	})
}

// readManifest serves the lists that have been read while another is slow. Resources and their templates name the owner's
// files, so they are not read: they are listed only for a client that asks.
func (s *Supervisor) readManifest(e *edition, last *upstream.Manifest) (*upstream.Manifest, error) {
	select {
	case s.probes <- struct{}{}:
	case <-e.ctx.Done():
		return nil, e.ctx.Err()
	}
	makeRoom := sync.OnceFunc(func() { <-s.probes })
	defer makeRoom()
	ctx, cancel := context.WithTimeout(e.ctx, probeLimit)
	defer cancel()
	probe := &instance{edition: e, server: s.open(e, "", nil, 0), probe: true, calls: 1}
	s.mu.Lock()
	s.instances[probe] = struct{}{}
	s.mu.Unlock()
	defer s.end(probe)
	return upstream.Prober{Last: last, SkipResources: true, Early: func(early *upstream.Manifest) {
		makeRoom()
		if content, failure := encodeManifest(e.mcp, early); failure == nil {
			s.reconciling.Lock()
			defer s.stale.Raise()
			defer s.reconciling.Unlock()
			e.failure = nil
			s.serveManifest(e, content)
		}
	}}.Probe(ctx, probe.server)
}

func (s *Supervisor) serveManifest(e *edition, content jsontext.Value) {
	if e.manifest == nil || !bytes.Equal(e.manifest.Content, content) {
		e.manifest = &edgeproto.Manifest{MCP: e.mcp, Digest: e.digest, Content: content}
		_ = statefile.Save(s.manifestPath(e.mcp), savedManifest{e.manifestKey(), string(content)}) // It only saves time.
	}
}

// encodeManifest leaves the prompts out if there is no room for them beside the tools.
func encodeManifest(mcp string, m *upstream.Manifest) (jsontext.Value, *Obstacle) {
	content, err := json.Marshal(m, lenientText)
	switch {
	case err != nil:
		return nil, obstacle(edgeproto.Failed, "what %s offers is not valid JSON once its secrets and paths are removed", mcp)
	case len(content) <= upstream.MaxManifestBytes:
		return content, nil
	case len(m.Prompts) == 0:
		return nil, obstacle(edgeproto.Failed, "what %s offers is over the limit of %d MiB", mcp, upstream.MaxManifestBytes>>20)
	}
	less := *m
	less.Prompts, less.Gaps = nil, append(slices.Clip(m.Gaps), upstream.Gap{
		Method: mcpwire.MethodListPrompts, Kind: upstream.GapFailed, Reason: fmt.Sprintf("with the tools, it is over the limit of %d MiB", upstream.MaxManifestBytes>>20),
	})
	return encodeManifest(mcp, &less)
}

package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	// loadTimeout bounds the wait of a list for the capability cache, and retryLoad spaces the attempts.
	loadTimeout = 2 * time.Second
	retryLoad   = 5 * time.Second
)

// manifests holds each distinct manifest once, however many devices sent it.
type manifests struct {
	cache adapter.CapabilityCache

	mu    sync.Mutex
	known map[string]*manifest
	// checked maps the hash of what a device sent to the hash of the manifest that was made of it.
	checked map[string]string
}

// manifest is a checked manifest or, with no content, a recent failure to load one.
type manifest struct {
	content *upstream.Manifest
	encoded []byte
	added   time.Time
}

// Manifest returns what an MCP offers on a device, online or not. It is nil unless the device should hold the MCP and
// has sent a manifest for a recipe that may serve. Equal manifests are the same value, which must not be changed.
func (f *Fleet) Manifest(deviceID, mcp string) *upstream.Manifest {
	content, _ := f.ManifestAndRecipe(deviceID, mcp)
	return content
}

// ManifestAndRecipe is Manifest, with the digest of the recipe that the device says it is for.
func (f *Fleet) ManifestAndRecipe(deviceID, mcp string) (_ *upstream.Manifest, recipe string) {
	e := f.roster.get(deviceID)
	if e == nil {
		return nil, ""
	}
	w, hash := f.currentWorld(), ""
	e.mu.Lock()
	if o := e.assignment(w).offer(mcp); o != nil {
		hash, recipe = listed(o, &e.report), e.report.Manifests[mcp].Digest
	}
	e.mu.Unlock()
	if hash == "" {
		return nil, ""
	}
	content, err := f.manifests.load(f.ctx, adapter.CapabilityKey{DeviceID: deviceID, MCP: mcp}, hash)
	if err != nil {
		f.options.Observer.Warn("device.manifest_unavailable", slog.String("device", e.name()), slog.String("mcp", mcp), slog.Any("error", err))
	}
	return content, recipe
}

func (m *manifests) load(ctx context.Context, key adapter.CapabilityKey, hash string) (*upstream.Manifest, error) {
	m.mu.Lock()
	known := m.known[hash]
	m.mu.Unlock()
	if known != nil && (known.content != nil || time.Since(known.added) < retryLoad) {
		return known.content, nil
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	loaded := &manifest{}
	encoded, err := m.cache.Get(ctx, key)
	if err == nil && hashOf(encoded) != hash {
		err = errors.New("the capability cache does not have it: it comes back when the device next connects")
	}
	if err == nil {
		loaded.encoded = encoded
		err = json.Unmarshal(encoded, &loaded.content, lenientText)
	}
	return m.share(hash, loaded).content, err
}

// take checks what a device sent, unless the same bytes have passed before: after an apply, a whole pool sends them.
func (m *manifests) take(sent []byte) (hash string, encoded []byte, _ error) {
	sentHash := hashOf(sent)
	m.mu.Lock()
	hash = m.checked[sentHash]
	known := m.known[hash]
	m.mu.Unlock()
	if known != nil && known.content != nil {
		return hash, known.encoded, nil
	}
	fresh, err := checkManifest(sent)
	if err != nil {
		return "", nil, err
	}
	hash = hashOf(fresh.encoded)
	known = m.share(hash, fresh)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checked[sentHash] = hash
	return hash, known.encoded, nil
}

// share returns the one copy of a manifest.
func (m *manifests) share(hash string, candidate *manifest) *manifest {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.known[hash]; known != nil && known.content != nil {
		return known
	}
	candidate.added = time.Now()
	m.known[hash] = candidate
	return candidate
}

// sweep forgets the manifests that were added before a time and that no report refers to.
func (m *manifests) sweep(used map[string]bool, before time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.known, func(hash string, known *manifest) bool { return !used[hash] && known.added.Before(before) })
	clear(m.checked)
}

var lenientText = jsontext.AllowInvalidUTF8(true)

// checkManifest reads what a device sent. Resources are left out, because their names are the device's own data.
func checkManifest(sent []byte) (*manifest, error) {
	if len(sent) > upstream.MaxManifestBytes {
		return nil, fmt.Errorf("its manifest is over the limit of %d MiB", upstream.MaxManifestBytes>>20)
	}
	content := &upstream.Manifest{}
	if mcpwire.Validate(sent) != nil || json.Unmarshal(sent, content, lenientText) != nil {
		return nil, errors.New("its manifest is malformed")
	}
	content.Resources = nil
	for _, list := range []struct {
		what, key string
		items     []upstream.Item
	}{{"tools", "name", content.Tools}, {"prompts", "name", content.Prompts}, {"resource templates", "uriTemplate", content.Templates}} {
		if len(list.items) > upstream.MaxManifestItems {
			return nil, fmt.Errorf("its manifest is over the limit of %d %s", upstream.MaxManifestItems, list.what)
		}
		for _, item := range list.items {
			// Policy judges the name, and clients read the definition.
			if item.Name == "" || mcpwire.GetString(item.Definition, list.key) != item.Name {
				return nil, fmt.Errorf("one of the %s in its manifest is not named as it is defined", list.what)
			}
			mcpwire.Flatten(item.Definition)
		}
	}
	encoded, err := json.Marshal(content, lenientText)
	return &manifest{content: content, encoded: encoded}, err
}

// storedManifests is the capability cache that the store provides.
type storedManifests struct{ table *records.Table[[]byte] }

func (storedManifests) key(key adapter.CapabilityKey) string { return key.DeviceID + "/" + key.MCP }

func (s storedManifests) Put(ctx context.Context, key adapter.CapabilityKey, manifest []byte) error {
	return s.table.Put(ctx, s.key(key), manifest)
}

func (s storedManifests) Get(ctx context.Context, key adapter.CapabilityKey) ([]byte, error) {
	manifest, err := s.table.Get(ctx, s.key(key))
	if errors.Is(err, records.ErrNotFound) {
		return nil, nil
	}
	return manifest, err
}

func (s storedManifests) Delete(ctx context.Context, key adapter.CapabilityKey) error {
	return s.table.Delete(ctx, s.key(key))
}

// Package manifestcache checks the manifests that devices send and holds each distinct one once, by the hash of its
// content. The capability cache keeps them for other gateways and for after a restart.
package manifestcache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	// loadTimeout bounds the wait of a list for the capability cache, and retryLoad spaces the attempts.
	loadTimeout = 2 * time.Second
	retryLoad   = 5 * time.Second
	maxChecked  = 1024
)

// Cache is the manifests in memory, in front of the capability cache.
type Cache struct {
	store adapter.CapabilityCache
	// checked maps the hash of what a device sent to the hash of the manifest that was made of it.
	checked *lru.Cache[string, string]

	mu     sync.Mutex
	byHash map[string]*entry
}

// entry is a checked manifest or, with no content, a recent failure to load one.
type entry struct {
	content *upstream.Manifest
	encoded []byte
	added   time.Time
}

// New returns an empty Cache. Without a store of its own it uses the database.
func New(db *records.DB, store adapter.CapabilityCache) *Cache {
	if store == nil {
		store = tableStore{records.NewTable[[]byte](db, "device_manifest")}
	}
	checked, _ := lru.New[string, string](maxChecked) // Only a size below one fails.
	return &Cache{store: store, checked: checked, byHash: map[string]*entry{}}
}

// Add checks what a device sent, unless the same bytes have passed before: after an apply, a whole pool sends them.
func (c *Cache) Add(sent []byte) (hash string, encoded []byte, _ error) {
	sentHash := hashOf(sent)
	hash, _ = c.checked.Get(sentHash)
	if known := c.lookup(hash); known != nil && known.content != nil {
		return hash, known.encoded, nil
	}
	parsed, err := parse(sent)
	if err != nil {
		return "", nil, err
	}
	hash = hashOf(parsed.encoded)
	c.checked.Add(sentHash, hash)
	return hash, c.intern(hash, parsed).encoded, nil
}

// Get returns the manifest with a hash, from memory or else from the store. For a while after a failure it returns nothing.
func (c *Cache) Get(ctx context.Context, key adapter.CapabilityKey, hash string) (*upstream.Manifest, error) {
	if known := c.lookup(hash); known != nil && (known.content != nil || time.Since(known.added) < retryLoad) {
		return known.content, nil
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	loaded := &entry{}
	encoded, err := c.store.Get(ctx, key)
	if err == nil && hashOf(encoded) != hash {
		err = errors.New("the capability cache does not have it: it comes back when the device next connects")
	}
	if err == nil {
		loaded.encoded = encoded
		err = json.Unmarshal(encoded, &loaded.content, lenientText)
	}
	return c.intern(hash, loaded).content, err
}

// Save stores what Add returned, unless it is there already. Nil deletes it.
func (c *Cache) Save(ctx context.Context, key adapter.CapabilityKey, encoded []byte) error {
	if encoded == nil {
		return c.store.Delete(ctx, key)
	}
	if stored, err := c.store.Get(ctx, key); err == nil && bytes.Equal(stored, encoded) {
		return nil
	}
	return c.store.Put(ctx, key, encoded)
}

// Sweep frees the manifests whose hashes are not in use, apart from those so new that their use may be unknown yet.
func (c *Cache) Sweep(used map[string]bool, asOf time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byHash, func(hash string, known *entry) bool { return !used[hash] && asOf.Sub(known.added) > time.Second })
}

func (c *Cache) lookup(hash string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.byHash[hash]
}

// intern returns the one copy of a manifest.
func (c *Cache) intern(hash string, candidate *entry) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.byHash[hash]; known != nil && known.content != nil {
		return known
	}
	candidate.added = time.Now()
	c.byHash[hash] = candidate
	return candidate
}

func hashOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// tableStore is the capability cache that the store provides.
type tableStore struct{ table *records.Table[[]byte] }

func (tableStore) key(key adapter.CapabilityKey) string { return key.DeviceID + "/" + key.MCP }

func (s tableStore) Put(ctx context.Context, key adapter.CapabilityKey, manifest []byte) error {
	return s.table.Put(ctx, s.key(key), manifest)
}

func (s tableStore) Get(ctx context.Context, key adapter.CapabilityKey) ([]byte, error) {
	manifest, err := s.table.Get(ctx, s.key(key))
	if errors.Is(err, records.ErrNotFound) {
		return nil, nil
	}
	return manifest, err
}

func (s tableStore) Delete(ctx context.Context, key adapter.CapabilityKey) error {
	return s.table.Delete(ctx, s.key(key))
}

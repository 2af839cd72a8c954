package manifestcache

import (
	"context"
	"errors"

	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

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

package manifestcache

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adapter"
)

const (
	sent   = `{"tools":[{"name":"read","definition":{"name":"read"}}],"resources":[{"name":"file:///a","definition":{"uri":"file:///a"}}]}`
	stored = `{"tools":[{"name":"read","definition":{"name":"read"}}]}`
)

var key = adapter.CapabilityKey{DeviceID: "device", MCP: "files"}

// oneSlot is a capability cache for one key, which counts its uses.
type oneSlot struct {
	value      []byte
	hangs      bool
	gets, puts int
}

func (s *oneSlot) Get(ctx context.Context, _ adapter.CapabilityKey) ([]byte, error) {
	s.gets++
	if s.hangs {
		<-ctx.Done()
	}
	return s.value, ctx.Err()
}

func (s *oneSlot) Put(_ context.Context, _ adapter.CapabilityKey, value []byte) error {
	s.value, s.puts = value, s.puts+1
	return nil
}

func (s *oneSlot) Delete(context.Context, adapter.CapabilityKey) error {
	s.value = nil
	return nil
}

func TestEqualManifestsAreHeldOnceWithoutResources(t *testing.T) {
	c := New(nil, &oneSlot{})
	hash, encoded, err := c.Add([]byte(sent))
	if err != nil || string(encoded) != stored {
		t.Fatalf("got %s, %v", encoded, err)
	}
	first, _ := c.Get(t.Context(), key, hash)
	again, _, _ := c.Add([]byte(stored))
	if second, _ := c.Get(t.Context(), key, again); first == nil || second != first {
		t.Errorf("got %p and %p", first, second)
	}
}

func TestABadManifestIsRefusedWithItsReason(t *testing.T) {
	const prompt = `{"name":"a","definition":{"name":"a"}}`
	for reason, content := range map[string]string{
		"8 MiB":        strings.Repeat(" ", upstream.MaxManifestBytes) + stored,
		"5000 prompts": `{"prompts":[` + strings.Repeat(prompt+",", upstream.MaxManifestItems) + prompt + `]}`,
		"not named":    `{"templates":[{"name":"a://{x}","definition":{"uriTemplate":"b://{x}"}}]}`,
		"malformed":    `{"tools":[],"tools":[]}`,
	} {
		if hash, _, err := New(nil, &oneSlot{}).Add([]byte(content)); hash != "" || err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %s", err, reason)
		}
	}
}

func TestOnlyAChangeIsWrittenAndAnotherCacheReadsIt(t *testing.T) {
	store, ctx := &oneSlot{}, t.Context()
	c := New(nil, store)
	hash, encoded, _ := c.Add([]byte(sent))
	if err := errors.Join(c.Save(ctx, key, encoded), c.Save(ctx, key, encoded)); err != nil || store.puts != 1 {
		t.Errorf("%d writes, %v", store.puts, err)
	}
	if manifest, err := New(nil, store).Get(ctx, key, hash); err != nil || manifest.Tools[0].Name != "read" {
		t.Errorf("got %+v, %v", manifest, err)
	}
	if err := c.Save(ctx, key, nil); err != nil || store.value != nil {
		t.Errorf("after a deletion: %s, %v", store.value, err)
	}
}

func TestAFailedLoadIsBoundedAndNotRepeatedAtOnce(t *testing.T) {
	for name, store := range map[string]*oneSlot{"altered": {value: []byte(`{"instructions":"other"}`)}, "slow": {hangs: true}} {
		synctest.Test(t, func(t *testing.T) {
			c, hash, began := New(nil, store), hashOf([]byte(stored)), time.Now()
			if manifest, err := c.Get(t.Context(), key, hash); manifest != nil || err == nil || time.Since(began) > 2*time.Second {
				t.Fatalf("%s: got %+v, %v after %s", name, manifest, err, time.Since(began))
			}
			store.value, store.hangs = []byte(stored), false
			time.Sleep(5*time.Second - 1)
			if manifest, err := c.Get(t.Context(), key, hash); manifest != nil || err != nil || store.gets != 1 {
				t.Errorf("%s: too soon, got %+v, %v", name, manifest, err)
			}
			time.Sleep(time.Nanosecond)
			if manifest, err := c.Get(t.Context(), key, hash); manifest == nil {
				t.Errorf("%s: it was not tried again: %v", name, err)
			}
		})
	}
}

func TestASweepKeepsWhatIsUsedOrNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(nil, &oneSlot{})
		hash, _, _ := c.Add([]byte(sent))
		expect := func(what string, want bool) {
			if manifest, _ := c.Get(t.Context(), key, hash); (manifest != nil) != want {
				t.Errorf("%s: got %+v", what, manifest)
			}
		}
		c.Sweep(nil, time.Now())
		expect("new", true)
		time.Sleep(time.Minute)
		c.Sweep(map[string]bool{hash: true}, time.Now())
		expect("used", true)
		c.Sweep(nil, time.Now())
		expect("unused", false)
		_, _, _ = c.Add([]byte(sent))
		expect("sent again", true)
	})
}

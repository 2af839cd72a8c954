package sqlstore

import (
	"reflect"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// Whatever bytes are read as an entry must pack and unpack to the same entry.
func FuzzUnpackEntry(f *testing.F) {
	full := store.AuditEntry{
		Time: time.UnixMicro(1 << 50).UTC(), Action: "call", User: "\xff", Credential: "c", MCP: "m", Kind: "k", Name: "n", Decision: "d", Rule: "r",
		CatalogVersion: 7, Target: "t", Device: "é", Duration: -1, Outcome: "o", Arguments: []byte("{}"), Detail: "\x00", TraceID: "i", Asked: "a", Count: 12, Reason: "w",
		Client: "p",
	}
	var read store.AuditEntry
	if !unpackEntry(packEntry(&full), &read) || !reflect.DeepEqual(read, full) {
		f.Fatalf("got %+v", read)
	}
	f.Add(packEntry(&full))
	f.Add([]byte{0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, packed []byte) {
		var first, second store.AuditEntry
		if unpackEntry(packed, &first) && (!unpackEntry(packEntry(&first), &second) || !reflect.DeepEqual(first, second)) {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}

package sqlstore

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

// An audit entry is stored as three varints, its arguments and its texts, each of the latter after its length. A replay
// reads a million of them, and this decodes many times faster than JSON or a column each. New texts go at the end:
// a reader ignores those that it does not know, and leaves missing ones empty.

func texts(e *store.AuditEntry, count *string) [18]*string {
	return [...]*string{
		&e.Action, &e.User, &e.Credential, &e.MCP, &e.Kind, &e.Name, &e.Decision, &e.Rule,
		&e.Target, &e.Device, &e.Outcome, &e.Detail, &e.TraceID, &e.Asked, count, &e.Reason, &e.Client, &e.Toolset,
	}
}

func packEntry(e *store.AuditEntry) []byte {
	packed := make([]byte, 0, 192+len(e.Arguments))
	for _, number := range [...]int64{e.Time.UnixMicro(), e.CatalogVersion, int64(e.Duration)} {
		packed = binary.AppendVarint(packed, number)
	}
	packed = append(binary.AppendUvarint(packed, uint64(len(e.Arguments))), e.Arguments...)
	var count string
	if e.Count != 0 {
		count = strconv.Itoa(e.Count)
	}
	for _, text := range texts(e, &count) {
		packed = append(binary.AppendUvarint(packed, uint64(len(*text))), *text...)
	}
	return packed
}

func unpackEntry(packed []byte, e *store.AuditEntry) (ok bool) {
	var numbers [3]int64
	for i := range numbers {
		number, width := binary.Varint(packed)
		if width <= 0 {
			return false
		}
		numbers[i], packed = number, packed[width:]
	}
	e.Time, e.CatalogVersion, e.Duration = time.UnixMicro(numbers[0]).UTC(), numbers[1], time.Duration(numbers[2])

	start, end, ok := field(packed, 0)
	if !ok {
		return false
	}
	e.Arguments, packed = append(e.Arguments, packed[start:end]...), packed[end:]

	all := string(packed) // one allocation serves every text
	end = 0
	var count string
	for _, text := range texts(e, &count) {
		if end == len(packed) {
			break
		}
		if start, end, ok = field(packed, end); !ok {
			return false
		}
		*text = all[start:end]
	}
	if count == "" {
		return true
	}
	var err error
	e.Count, err = strconv.Atoi(count)
	return err == nil
}

// field finds the bytes whose length is written at offset.
func field(packed []byte, offset int) (start, end int, ok bool) {
	length, width := binary.Uvarint(packed[offset:])
	start = offset + width
	if width <= 0 || length > uint64(len(packed)-start) {
		return 0, 0, false
	}
	return start, start + int(length), true
}

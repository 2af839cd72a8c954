package hclspec

import "github.com/dustin/go-humanize"

const (
	maxKeptVersions = 1_000_000
	// A smaller audit log is surely a mistaken unit, which would delete it.
	minAuditSize, maxAuditSize = 1 << 20, 1 << 50
)

func decodeAudit(_ string, b *block) {
	a := &b.Catalog.Audit
	a.Retain, a.RecordArguments = b.duration("retain", a.Retain), b.flag("record_arguments", false)
	a.MaxSize, a.KeepVersions = b.size("max_size", minAuditSize, maxAuditSize), b.count("keep_versions", 0, maxKeptVersions)
}

// size reads a number of bytes, written with its unit. It is 0 when left out.
func (b *block) size(name string, least, most uint64) int64 {
	if !b.has(name) {
		return 0
	}
	size, err := humanize.ParseBytes(b.text(name))
	if err != nil || size < least || size > most {
		b.invalid(name, `It must be a size from %s to %s, such as "10GiB".`, humanize.IBytes(least), humanize.IBytes(most))
		return 0
	}
	return int64(size)
}

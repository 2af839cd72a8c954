package hclspec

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

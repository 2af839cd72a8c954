package catalog

// Audit says what is kept of the past: the audit log, and the catalog's versions.
type Audit struct {
	Retain          Duration `json:"retain"`
	RecordArguments bool     `json:"record_arguments,omitzero"`
	// MaxSize bounds the log in bytes, and KeepVersions the history. Zero is no bound.
	MaxSize      int64 `json:"max_size,omitzero"`
	KeepVersions int   `json:"keep_versions,omitzero"`
}

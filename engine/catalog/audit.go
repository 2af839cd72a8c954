package catalog

// Audit says what the audit log keeps.
type Audit struct {
	Retain          Duration `json:"retain"`
	RecordArguments bool     `json:"record_arguments,omitzero"`
}

package catalog

// Install is a pinned way to put a server on a device.
type Install struct {
	// Outputs maps each output's name to its path inside the installation.
	Outputs map[string]string `json:"outputs,omitempty"`
}

// Digest identifies the installation, and is what a device's owner approves.
func (i *Install) Digest() string { return digestOf(i) }

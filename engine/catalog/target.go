package catalog

// Target is a logical place on devices where work can run.
type Target struct {
	// Device lists selectors in order of preference.
	Device      []Selector `json:"device"`
	Strategy    Strategy   `json:"strategy"`
	OnReconnect Reconnect  `json:"on_reconnect"`
}

// Digest identifies the target's definition. A pin made under another digest is void.
func (t *Target) Digest() string { return digestOf(t) }

// Selector yields devices. Name is the device's for SelectNamed and the pool's for SelectPool.
type Selector struct {
	Kind SelectorKind `json:"kind"`
	Name string       `json:"name,omitzero"`
}

// SelectorKind is the name of the HCL function that makes a selector.
type SelectorKind string

// The four selectors.
const (
	SelectSession     SelectorKind = "session_device"
	SelectUserDefault SelectorKind = "user_default_device"
	SelectNamed       SelectorKind = "named_device"
	SelectPool        SelectorKind = "pool"
)

// Strategy picks one of a pool's devices.
type Strategy string

// The pool strategies.
const (
	LeastLoaded Strategy = "least-loaded"
	RoundRobin  Strategy = "round-robin"
	Random      Strategy = "random"
)

// Reconnect says what happens to a pin when its device comes back on a new connection.
type Reconnect string

// The values of on_reconnect.
const (
	ReconnectRestart Reconnect = "restart"
	ReconnectFail    Reconnect = "fail"
)

// Scope says whom a placement is for.
type Scope string

// The scopes, from weakest to strongest.
const (
	ScopeGlobal Scope = "global"
	ScopeGroup  Scope = "group"
	ScopeUser   Scope = "user"
)

// Placement binds an MCP to a target for one group, one user or everyone.
type Placement struct {
	MCP   string `json:"mcp"`
	Scope Scope  `json:"scope"`
	// Name is the group's or the user's.
	Name         string   `json:"name,omitzero"`
	Target       string   `json:"target"`
	Alternatives []string `json:"alternatives,omitempty"`
	Pos          Pos      `json:"pos,omitempty"`
}

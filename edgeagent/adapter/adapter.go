// Package adapter holds the contracts by which a program that embeds the agent replaces its parts. Each has a default.
// Unless a contract says otherwise, its methods are called concurrently.
package adapter

import (
	"errors"
	"net/http"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Platform tells the agent about the machine that it runs on.
type Platform interface {
	Machine() Machine
}

// Machine is what the agent knows of its device. Only OS and Arch are told to the gateway.
type Machine struct {
	// OS and Arch are spelled as Go spells them, such as "linux" and "amd64".
	OS, Arch string
	// Home is the folder for which "~" stands in what the owner types.
	Home string
	// PolicyFile is the machine-wide policy.hcl, which need not exist.
	PolicyFile string
	// Unconfined says that the sandbox must not be relied on here, whatever the kernel offers.
	Unconfined bool
}

// ErrNoCredential is what Credentials.Get returns for a name that it does not hold.
var ErrNoCredential = errors.New("no such credential")

// Credentials keeps the device's key, its refresh token and its owner's secrets. The running agent and the owner's
// commands may be different processes, and must see the same values.
type Credentials interface {
	Get(name string) ([]byte, error)
	// Set replaces a value whole, and returns once it would survive a crash.
	Set(name string, value []byte) error
	// Delete succeeds for a name that is not held.
	Delete(name string) error
	// Kind is the word by which `status` names the store, such as "keyring".
	Kind() string
}

// Processes runs MCP servers. The default is upstream.Open.
type Processes interface {
	// Open returns a server that has not started yet. It must call config.Launch for each start: that is where
	// consent, grants and policy are checked and the sandbox is put on. A server that is not made by upstream.Open
	// must itself keep a client's roots inside the Roots of the launch.
	Open(config upstream.Config) upstream.Server
}

// Connection carries all that the agent sends out: enrolment, the WebSocket, and requests to HTTP servers. As with
// http.Transport, the body of a "101 Switching Protocols" response must be writable. The default honours the proxy
// variables and the device's private CA.
type Connection interface {
	http.RoundTripper
}

// ExecutablePolicy has a say in every start, on top of policy.hcl.
type ExecutablePolicy interface {
	// Allow returns why an MCP's program must not start, or nil. The command is an absolute path. The launch holds
	// secrets and granted paths.
	Allow(mcp string, launch catalog.Launch) error
}

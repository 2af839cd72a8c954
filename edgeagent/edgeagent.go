// Package edgeagent is the device's side of Fentaris: it enrols a machine with a gateway, and runs the MCP servers that
// the gateway desires and the machine's owner has agreed to.
//
// All state is in one folder. The owner's operations work on that folder and then tell the running agent, so they
// behave the same in its process, in another, and when it is not running.
package edgeagent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/account"
	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/edgeagent/internal/prompt"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/edgeagent/internal/vault"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// The errors of a device that has no enrolment.
var (
	ErrNotEnrolled = identity.ErrNotEnrolled
	ErrRevoked     = identity.ErrRevoked
)

// Options configures an Agent. Only StateDir is required.
type Options struct {
	StateDir string
	// Logger gets the agent's events, redacted. Nil discards them.
	Logger *slog.Logger
	// Traces, if set, gets a span for each call that the gateway traces.
	Traces trace.TracerProvider
	// ProtocolVersion is the newest version of the agent protocol to offer. Zero means the latest.
	ProtocolVersion int

	Platform adapter.Platform
	// Credentials defaults to the system keyring, or to FileCredentials where there is none or FENTARIS_KEYRING is "off".
	Credentials adapter.Credentials
	Processes   adapter.Processes
	Connection  adapter.Connection
	Executables adapter.ExecutablePolicy
	Installers  adapter.Installers
	// Setup defaults to TerminalSetup on standard input and standard error.
	Setup adapter.SetupProvider
}

// Agent is one device. Its methods may be called concurrently.
type Agent struct {
	options  Options
	log      *slog.Logger
	identity identity.Folder
	admitter supervisor.Admitter

	// backoff is the first wait before reconnecting, and recheck the pace at which local changes are noticed.
	backoff, recheck time.Duration
}

// New returns the agent of a state folder. It neither writes nor connects.
func New(options Options) (*Agent, error) {
	if options.StateDir == "" {
		return nil, errors.New("an agent needs a state folder")
	}
	if v := options.ProtocolVersion; v < 0 || v > int(edgeproto.Newest()) {
		return nil, fmt.Errorf("there is no protocol version %d: choose one from 1 to %d", v, edgeproto.Newest())
	}
	var err error
	if options.StateDir, err = filepath.Abs(options.StateDir); err != nil {
		return nil, err
	}
	options.Platform = cmp.Or[adapter.Platform](options.Platform, host{})
	options.Processes = processes{options.Processes}
	if options.Traces != nil {
		options.Processes = tracedProcesses{options.Processes, options.Traces.Tracer("github.com/fentaris/fentaris-go/edgeagent")}
	}
	if options.Setup == nil {
		options.Setup = TerminalSetup(os.Stdin, os.Stderr)
	}
	switch {
	case options.Credentials != nil:
	case os.Getenv("FENTARIS_KEYRING") == "off":
		options.Credentials = vault.Open(options.StateDir, nil)
	default:
		options.Credentials = vault.Open(options.StateDir, vault.Keyring{})
	}
	machine := options.Platform.Machine()
	store := consent.Store{Ground: consent.Ground{Home: machine.Home, StateDir: options.StateDir}, Credentials: options.Credentials}
	a := &Agent{
		options: options, log: telemetry.CleanLogger(options.Logger),
		identity: identity.Folder{Dir: options.StateDir, Credentials: options.Credentials},
		admitter: supervisor.Admitter{Store: store, Machine: machine, Executables: options.Executables},
		backoff:  500 * time.Millisecond, recheck: 10 * time.Second,
	}
	a.admitter.Accounts = account.Store{StateDir: options.StateDir, Credentials: options.Credentials, Guard: a.providerGuard}
	a.admitter.Installs = a.newCoordinator()
	return a, nil
}

// FileCredentials keeps secrets in owner-only files of a state folder, and never touches a keyring.
func FileCredentials(stateDir string) adapter.Credentials { return vault.In(stateDir) }

// TerminalSetup shows reviews on out and asks at the terminal in. When in is no terminal, a question that has no
// default fails and names the flag that answers it.
func TerminalSetup(in io.Reader, out io.Writer) adapter.SetupProvider { return prompt.New(in, out) }

func (a *Agent) path(name string) string { return filepath.Join(a.options.StateDir, name) }

// secureFolder makes the state folder, or closes one that others could read.
func (a *Agent) secureFolder() error {
	if err := statefile.MarkPrivate(a.options.StateDir); err != nil {
		return fmt.Errorf("make the state folder: %w", err)
	}
	return os.Chmod(a.options.StateDir, 0o700)
}

type host struct{}

func (host) Machine() adapter.Machine {
	machine := adapter.Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, PolicyFile: "/etc/fentaris/policy.hcl"}
	machine.Home, _ = os.UserHomeDir() // With none, "~" is an ordinary name.
	if runtime.GOOS == "windows" {
		machine.PolicyFile = filepath.Join(os.Getenv("ProgramData"), "Fentaris", "policy.hcl")
	}
	return machine
}

// processes runs servers itself, unless it has an adapter.
type processes struct{ adapter adapter.Processes }

func (p processes) Open(config upstream.Config) upstream.Server {
	if p.adapter == nil {
		return upstream.Open(config)
	}
	return upstream.Foreign(p.adapter.Open(config))
}

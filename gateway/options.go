package gateway

import (
	"errors"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// Options describe a gateway. Only StateDir is required.
type Options struct {
	// StateDir is an owner-only folder for the operator channel and, unless Store is set, the database.
	StateDir string
	// DataDir holds the path.data of cloud servers. Gateways that share a store must share it too, and have no default.
	// That of any other is in StateDir.
	DataDir string
	// Hidden lists files and folders that no confined server may reach, besides these two and the catalog's secret files.
	Hidden []string

	// Dir is a configuration folder. It is read into an empty store and, with Watch, applied whenever it changes.
	Dir       string
	Variables config.Options
	Watch     bool
	// Reread makes a watching gateway read Dir again, for each value.
	Reread <-chan struct{}

	// Listen overrides the catalog's address.
	Listen string
	// DevelopAs turns the gateway into one for trying a configuration out: it serves plain HTTP on loopback whatever
	// the catalog says, and a request with no credential acts as this user. A server runs without what this machine
	// cannot enforce of its sandbox.
	DevelopAs string

	// EncryptionKeys encrypt people's accounts: 32 bytes in base64 each, separated by commas, of which the first encrypts.
	// The default is FENTARIS_ENCRYPTION_KEY. With neither, a gateway that shares no store makes a key in StateDir.
	EncryptionKeys string

	// Store and Broker replace SQLite and the in-memory broker. The caller closes them after Run has returned.
	Store  store.Store
	Broker broker.Broker

	// Transport and CapabilityCache replace how calls reach devices, and where devices' manifests are kept.
	Transport       adapter.Transport
	CapabilityCache adapter.CapabilityCache

	// DeviceResolver replaces the choice among a target's devices. The others replace where sessions' pins are kept,
	// end them sooner, and hear of them.
	DeviceResolver         adapter.DeviceResolver
	SessionBindingStore    adapter.SessionBindingStore
	SessionBindingExpiry   adapter.SessionBindingExpiry
	SessionBindingListener adapter.SessionBindingListener

	// SelectionStore and ChildBindings replace how Edge Control keeps selections and follows its children.
	SelectionStore adapter.SelectionStore
	ChildBindings  adapter.ChildBindings

	// Logger, Events and Traces receive what the gateway reports, redacted and bounded.
	Logger *slog.Logger
	Events telemetry.Sink
	Traces trace.TracerProvider
}

// checkAdapters refuses a store and a broker that do not fit together.
func (o Options) checkAdapters() error {
	sharedStore := o.Store != nil && o.Store.Describe().Shared
	sharedBroker := o.Broker != nil && o.Broker.Describe().Shared
	switch {
	case sharedStore && !sharedBroker:
		return errors.New("gateways that share a store need a shared broker to reach each other's devices and sessions: set Options.Broker")
	case sharedBroker && !sharedStore:
		return errors.New("gateways that share a broker need a shared store: set Options.Store")
	case sharedStore && o.Watch:
		return errors.New("gateways that share a store cannot watch a folder, or one with an older folder would undo the others' catalog")
	}
	return nil
}

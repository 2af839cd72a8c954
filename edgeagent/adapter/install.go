package adapter

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// Installers replaces parts of managed installation. Whatever is left out keeps its built-in behaviour.
type Installers struct {
	Providers map[catalog.Provider]InstallProvider
	Sources   map[catalog.SourceKind]InstallSource
	Store     InstallStore
	Lock      InstallLock
	Approver  InstallApprover
	Verifier  InstallVerifier
	// Telemetry gets the redacted events, which are also logged.
	Telemetry telemetry.Sink
}

// InstallProvider puts a recipe's outputs into the job's folder. It is called only for an approved, pinned recipe.
type InstallProvider interface {
	Install(context.Context, *InstallJob) error
}

// InstallSource puts the files of a custom installation into the job's folder, and fails unless they match the pin.
type InstallSource interface {
	Fetch(context.Context, *InstallJob) error
}

// InstallJob is one attempt to install. The text of an error that ends it is reported to the gateway.
type InstallJob struct {
	Name   string
	Recipe *catalog.Install
	// Dir is empty at first. It keeps its path when it is activated, and is removed if the attempt fails.
	Dir string
	// Scratch is removed when the attempt ends.
	Scratch string
	// Grant is what the owner approved for a grant source.
	Grant InstallGrant
	// Run runs a command in the sandbox, in Dir and within the attempt's limits. It returns the end of what it printed.
	Run func(context.Context, InstallCommand) (string, error)
	// Progress tells the owner what is happening, in a few words.
	Progress func(string)
}

// InstallCommand is a program that an attempt runs. It may write only to the job's folder and its own home.
type InstallCommand struct {
	// Args starts with the program.
	Args []string
	Env  map[string]string
	// Read lists what else it may read. "~/" stands for the owner's home.
	Read    []string
	Network bool
}

// InstallApprover has a say before each attempt, unless the owner has denied or revoked the recipe. It may approve
// what the owner has not, or refuse what the owner has.
type InstallApprover interface {
	Approve(ctx context.Context, name string, recipe *catalog.Install, ownerApproved bool) (bool, error)
}

// InstallVerifier measures an installation when it is made and before every launch. The two results must be equal.
type InstallVerifier interface {
	Measure(ctx context.Context, recipe *catalog.Install, dir string) (string, error)
}

// InstallLock excludes other goroutines and processes on this device. A holder's crash must release its locks.
type InstallLock interface {
	// TryLock never waits: unlock is nil when another holder is in the way. Any number may hold a key shared.
	TryLock(key string, shared bool) (unlock func(), err error)
}

// InstallStore keeps one record for each installation's name. Changes to one name never overlap.
type InstallStore interface {
	Names() ([]string, error)
	// Load returns the zero record for a name that has none.
	Load(name string) (InstallRecord, error)
	// Save returns once the record would survive a crash, which must leave the old record or the new one. A record
	// with no versions may be deleted instead.
	Save(InstallRecord) error
}

// InstallRecord is all that a device knows of one installation.
type InstallRecord struct {
	// Format is the version of this layout. An agent does not change a record of a later one.
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Active and Previous are the digests that were activated last and before that.
	Active   string            `json:"active,omitzero"`
	Previous string            `json:"previous,omitzero"`
	Versions []*InstallVersion `json:"versions,omitempty"`
	// Newer keeps what a newer agent wrote.
	Newer jsontext.Value `json:",embed"`
}

// InstallVersion is the history of one recipe.
type InstallVersion struct {
	Digest string `json:"digest"`
	// Recipe is the catalog.Install that has the digest.
	Recipe   jsontext.Value  `json:"recipe"`
	Approval InstallApproval `json:"approval,omitzero"`
	// Attempts holds the last few, oldest first.
	Attempts []InstallAttempt `json:"attempts,omitempty"`
	Artifact InstallArtifact  `json:"artifact,omitzero"`
	// RetainedBy names the MCPs that need this version.
	RetainedBy []string `json:"retainedBy,omitempty"`
	// RolledBackTo is the digest of the version that the owner runs in place of this one.
	RolledBackTo string         `json:"rolledBackTo,omitzero"`
	Newer        jsontext.Value `json:",embed"`
}

// InstallApproval is the last decision on a recipe.
type InstallApproval struct {
	// State is InstallApproved, InstallDenied or InstallRevoked.
	State InstallState `json:"state"`
	// By is "owner", "policy" or "approver".
	By    string       `json:"by"`
	At    time.Time    `json:"at"`
	Grant InstallGrant `json:"grant,omitzero"`
}

// InstallGrant is a local source, and the digest that its content had when it was approved.
type InstallGrant struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
}

// InstallAttempt is one try. It has no end while it runs, or if its process died.
type InstallAttempt struct {
	Number  int       `json:"number"`
	Folder  string    `json:"folder"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Phase   string    `json:"phase,omitzero"`
	Failure string    `json:"failure,omitzero"`
	// Interrupted marks an attempt that was cut short, and Transient one whose cause may pass, such as a full disk.
	Interrupted bool `json:"interrupted,omitzero"`
	Transient   bool `json:"transient,omitzero"`
	// Log is the end of what a failed attempt's commands printed. It stays on the device.
	Log string `json:"log,omitzero"`
}

// InstallArtifact is the folder that an attempt made.
type InstallArtifact struct {
	Folder      string `json:"folder"`
	Measurement string `json:"measurement"`
	// Fault says why it failed its last verification.
	Fault string `json:"fault,omitzero"`
}

// InstallState is where a recipe is in its lifecycle.
type InstallState string

// The states. Only a recipe that is installed or rolled back can be launched.
const (
	InstallApprovalRequired InstallState = "approval-required"
	InstallApproved         InstallState = "approved"
	InstallDenied           InstallState = "denied"
	InstallRevoked          InstallState = "revoked"
	InstallInstalling       InstallState = "installing"
	InstallInstalled        InstallState = "installed"
	InstallFailed           InstallState = "failed"
	InstallRolledBack       InstallState = "rolled-back"
	InstallRemoved          InstallState = "removed"
)

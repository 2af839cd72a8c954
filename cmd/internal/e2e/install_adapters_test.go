package e2e

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
)

// ownInstaller implements every contract of managed installation.
type ownInstaller struct {
	mu      sync.Mutex
	records map[string]adapter.InstallRecord
	events  []string
}

func (*ownInstaller) Fetch(_ context.Context, job *adapter.InstallJob) error {
	return errors.Join(os.Mkdir(filepath.Join(job.Dir, "site"), 0o700), os.WriteFile(filepath.Join(job.Dir, "site", "own"), nil, 0o600))
}

func (*ownInstaller) Install(ctx context.Context, job *adapter.InstallJob) error {
	_, err := job.Run(ctx, adapter.InstallCommand{Args: []string{"mkdir", "-p", "site/provided"}})
	return err
}

func (*ownInstaller) Measure(context.Context, *catalog.Install, string) (string, error) {
	return "", errors.New("it is not signed")
}

func (*ownInstaller) Approve(_ context.Context, _ string, _ *catalog.Install, ownerApproved bool) (bool, error) {
	return !ownerApproved, nil
}

func (*ownInstaller) TryLock(string, bool) (func(), error) {
	return nil, errors.New("maintenance is under way")
}

func (o *ownInstaller) Names() ([]string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.records)), nil
}

func (o *ownInstaller) Load(name string) (adapter.InstallRecord, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	record := o.records[name]
	record.Versions = slices.Clone(record.Versions)
	for i, version := range record.Versions {
		record.Versions[i] = new(*version)
		record.Versions[i].Attempts = slices.Clone(version.Attempts)
	}
	return record, nil
}

func (o *ownInstaller) Save(record adapter.InstallRecord) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.records[record.Name] = record
	return nil
}

func (o *ownInstaller) Emit(event telemetry.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.events = append(o.events, event.Name)
}

func TestEachInstallationContractCanBeReplaced(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	g := startGateway(t, installedNotes("one", "true"))
	own := &ownInstaller{records: map[string]adapter.InstallRecord{}}
	says := func(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }
	for name, c := range map[string]struct {
		adapters adapter.Installers
		// unasked leaves out the owner's approval.
		unasked bool
		took    func(d *device, err error) bool
	}{
		"provider": {
			adapters: adapter.Installers{Providers: map[catalog.Provider]adapter.InstallProvider{catalog.ProviderCustom: own}},
			took:     func(d *device, err error) bool { return err == nil && len(d.installedFiles("provided")) == 1 },
		},
		"source": {
			adapters: adapter.Installers{Sources: map[catalog.SourceKind]adapter.InstallSource{catalog.SourceInline: own}},
			took:     func(d *device, err error) bool { return err == nil && len(d.installedFiles("own")) == 1 },
		},
		"store": {
			adapters: adapter.Installers{Store: own},
			took: func(d *device, err error) bool {
				return err == nil && own.records["pages"].Active != "" && d.installations()[0].State == adapter.InstallApprovalRequired
			},
		},
		"lock": {
			adapters: adapter.Installers{Lock: own},
			took:     func(_ *device, err error) bool { return says(err, "maintenance is under way") },
		},
		"approver refuses": {
			adapters: adapter.Installers{Approver: own},
			took:     func(d *device, err error) bool { return says(err, "denied") && d.installedFiles("version") == nil },
		},
		"approver approves": {
			adapters: adapter.Installers{Approver: own}, unasked: true,
			took: func(d *device, err error) bool { return err == nil && len(d.installedFiles("version")) == 1 },
		},
		"verifier": {
			adapters: adapter.Installers{Verifier: own},
			took:     func(d *device, err error) bool { return says(err, "not signed") && d.installedFiles("version") == nil },
		},
		"telemetry": {
			adapters: adapter.Installers{Telemetry: own},
			took: func(_ *device, err error) bool {
				return err == nil && slices.Contains(own.events, "installation.activation")
			},
		},
	} {
		d := g.newDevice(name)
		d.join("--subject", "alice")
		agent, err := edgeagent.New(edgeagent.Options{
			StateDir: d.state, Credentials: edgeagent.FileCredentials(d.state), Setup: edgeagent.TerminalSetup(nil, io.Discard), Installers: c.adapters,
		})
		if err != nil {
			t.Fatal(err)
		}
		if c.unasked {
			_, err = agent.RetryInstallation(t.Context(), "pages", nil)
		} else {
			_, err = agent.ApproveInstallation(t.Context(), edgeagent.ApprovalRequest{Name: "pages", Agreed: true})
		}
		if !c.took(d, err) {
			t.Errorf("%s: the replacement had no effect (%v)", name, err)
		}
	}
}

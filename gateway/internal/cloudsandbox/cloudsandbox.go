// Package cloudsandbox gives the gateway's stdio servers their folders, and confines those that ask for it. It decides
// what engine/sandbox is told: the grants, whose folders are used, and what of the gateway stays hidden.
package cloudsandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/engine/visits"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
)

// Reason marks the failures of this package. They are the same for everyone, and an operator mends them.
const Reason = "sandbox"

// Options describe the gateway's machine.
type Options struct {
	// DataDir holds every path.data. Without it, a server that uses one does not start.
	StateDir, DataDir string
	// Hidden lists what else no server may reach.
	Hidden []string
	// Watched is the folder that is applied whenever it changes, if any.
	Watched string
	// Current returns the catalog that is being served.
	Current func() *catalog.Catalog
	Secret  cloudvalues.SecretReader
	// Lenient runs a server without what this machine cannot enforce.
	Lenient bool
	// CountHost takes each try at a host.
	CountHost func(visits.Count)
	// Support is sandbox.Support.
	Support func() sandbox.Enforcement
}

// Sandbox prepares the starts of one gateway.
type Sandbox struct {
	Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	claimed chan struct{}

	mu sync.Mutex
	// caches and unlock are set once a slot is claimed.
	caches *caches
	unlock func()
}

// Open returns a Sandbox, which must be closed once its servers have ended. It touches no file until a server needs one.
func Open(options Options) (_ *Sandbox, err error) {
	if options.StateDir, err = place(options.StateDir); err != nil {
		return nil, err
	}
	if options.DataDir != "" {
		if options.DataDir, err = place(options.DataDir); err != nil {
			return nil, err
		}
	}
	s := &Sandbox{Options: options, claimed: make(chan struct{}), unlock: func() {}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Close stops the upkeep, and frees the slot.
func (s *Sandbox) Close() {
	s.mu.Lock()
	s.stop()
	unlock := s.unlock
	s.mu.Unlock()
	s.running.Wait()
	unlock()
}

// Start is one start of a stdio server, between the checks and the filling of its recipe. It holds nothing.
type Start struct {
	sandbox *Sandbox
	name    string
	mcp     *catalog.MCP
	owner   owner

	// Spec is what a confined server may touch. Wrap adds its home and its temporary folder.
	Spec sandbox.Spec
}

// Prepare checks that a server may start for a user, who is "" for a probe that is no one's. It gives the filler the
// paths to fill in.
func (s *Sandbox) Prepare(filler *cloudvalues.Filler, user string) (*Start, error) {
	cat, name := filler.Catalog, filler.MCP
	mcp := cat.MCPs[name]
	start := &Start{sandbox: s, name: name, mcp: mcp, owner: ownerOf(cat, name, user)}
	if refusal := s.refusal(name, mcp); refusal != nil {
		return nil, refusal
	}
	if mcp.CloudSandbox {
		if err := start.confine(filler); err != nil {
			return nil, err
		}
	}
	if mcp.Recipe.KeepsData() {
		data, err := s.dataOf(start.owner)
		if err != nil {
			return nil, start.explain(err)
		}
		start.Spec.Data, filler.Data = data, data
	}
	return start, nil
}

// confine fills the Spec with what the server may touch and what it may not, and has the filler give canonical paths.
func (s *Start) confine(filler *cloudvalues.Filler) error {
	if s.Spec.Declared = s.mcp.Recipe.Sandbox; s.sandbox.Lenient {
		s.Spec.Declared = enforceable(s.Spec.Declared, s.sandbox.Support())
	}
	s.Spec.Visited = func(visit sandbox.Visit) {
		s.sandbox.CountHost(visits.Count{Source: visits.Source{MCP: s.name, User: s.owner.user}, Host: visit.Host, Allowed: visit.Allowed, Tries: 1})
	}
	checker := s.sandbox.newGrantChecker(filler.Catalog)
	checker.makesFiles = true
	admitted, refusal := checker.admitAll(filler)
	if refusal != nil {
		return refusal
	}
	s.Spec.Hidden, s.Spec.Read, s.Spec.Write, filler.Paths = checker.hidden, admitted.read, admitted.write, admitted.byField
	return nil
}

// refusal says why no start of an MCP can succeed on this gateway, or is nil.
func (s *Sandbox) refusal(name string, mcp *catalog.MCP) *fault.Error {
	if install, part := mcp.Recipe.DeviceOnlyInstall(); install != "" {
		return refuse(fault.UnresolvedRuntimeInput, name, install, "only a device can use %s, as the installation %s does. Ask your operator to place it on one.", part, install)
	}
	switch {
	case mcp.Recipe.KeepsData() && s.DataDir == "":
		return refuse(fault.UnresolvedRuntimeInput, name, "path.data",
			"it uses path.data, and this gateway has no folder for it. Ask your operator to start each gateway with --data-dir, on storage that they share.")
	case len(mcp.NeedsCloudSandbox()) > 0:
		return refuse(fault.UnresolvedRuntimeInput, name, "sandbox.cloud",
			"hosts, memory, processes and installations work only in the sandbox. Ask your operator to set cloud = true in its sandbox block, or to place it on a device.")
	case !mcp.CloudSandbox || s.Lenient:
		return nil
	}
	if err := shortfall(mcp.Recipe.Sandbox, s.Support()); err != nil {
		return refuse(fault.UpstreamUnavailable, name, "sandbox", "%v.", err)
	}
	return nil
}

// Wrap returns what to start for the filled recipe. Its Done must be called, and ends with that of the given launch.
func (s *Start) Wrap(launch upstream.Launch) (upstream.Launch, error) {
	data := s.Spec.Data
	if data == "" && !s.mcp.CloudSandbox {
		return launch, nil
	}
	if data != "" && leavesData(launch.Launch, data) {
		return upstream.Launch{}, fault.New(fault.Grant, "%s cannot start in the cloud: a path below path.data leads outside it. Remove the \"..\" from it.", s.name).
			With(fault.Details{MCP: s.name, Target: catalog.Cloud, Field: "path.data"})
	}
	release, err := s.holdCaches()
	if err != nil {
		return upstream.Launch{}, s.explain(err)
	}
	given := launch.Done
	launch.Done = nil
	wrapped, err := s.wrap(launch)
	if err != nil {
		release()
		return upstream.Launch{}, s.explain(err)
	}
	steps := []func(){wrapped.Done, release, given}
	wrapped.Done = func() {
		for _, step := range steps {
			if step != nil {
				step()
			}
		}
	}
	return wrapped, nil
}

// holdCaches adds the owner's home and temporary folder to the Spec. An unconfined server needs them only for the
// path.data that is no one's.
func (s *Start) holdCaches() (release func(), _ error) {
	if !s.mcp.CloudSandbox && (s.owner.shared || s.owner.user != "") {
		return func() {}, nil
	}
	caches, err := s.sandbox.claim()
	if err != nil {
		return nil, err
	}
	s.Spec.Home = caches.home(s.owner.id())
	s.Spec.Temp, release, err = caches.hold(s.owner.id())
	return release, err
}

func (s *Start) wrap(launch upstream.Launch) (_ upstream.Launch, err error) {
	if !s.mcp.CloudSandbox {
		launch.Roots = append(launch.Roots, s.Spec.Data)
		return launch, os.MkdirAll(s.Spec.Data, 0o700)
	}
	spec := s.Spec
	spec.Redactor = launch.Redactor
	if launch.Cwd, err = workingFolder(s.mcp.Recipe.Stdio, launch.Launch); err != nil {
		return launch, err
	}
	wrapped, err := sandbox.Wrap(launch.Launch, spec)
	if wrapped.Roots = slices.Concat(spec.Read, spec.Write); spec.Data != "" {
		wrapped.Roots = append(wrapped.Roots, spec.Data)
	}
	// No root can mean anything to a server that the kernel confines and that has no grant.
	wrapped.AnyRoot = len(wrapped.Roots) == 0 && s.sandbox.Support().Files
	return wrapped, err
}

// explain words a failure for the gateway's users, and leaves out its path.
func (s *Start) explain(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		refusal := refuse(fault.UpstreamUnavailable, s.name, "", "its folders cannot be made: %v. Ask your operator to check the gateway's state and data folders.", failure.Err)
		refusal.Private = failure.Error()
		return refusal
	}
	if fault.Is(err, fault.Grant) {
		return refuse(fault.Grant, s.name, "", "a path that it is to read has just changed, leads by a link out of its own folders, or lies in the gateway's. "+
			"Ask your operator to check its cloud_values, its sandbox.read, and the files that the gateway's npm and pip settings name.")
	}
	return err
}

// workingFolder returns "" for the private home. A recipe that names a file in the gateway's working folder starts
// there, as it does unconfined. No other does, since npx and its like fail in a folder that they cannot read.
func workingFolder(stdio *catalog.Stdio, launch catalog.Launch) (string, error) {
	namesFile := func(arg catalog.Template) bool {
		if len(arg) != 1 || arg[0].Text == "" || filepath.IsAbs(arg[0].Text) {
			return false
		}
		info, err := os.Stat(arg[0].Text)
		return err == nil && info.Mode().IsRegular()
	}
	relative := !filepath.IsAbs(launch.Command) && filepath.Base(launch.Command) != launch.Command
	if launch.Cwd == "" && !relative && !slices.ContainsFunc(stdio.Args, namesFile) {
		return "", nil
	}
	return filepath.Abs(cmp.Or(launch.Cwd, "."))
}

func refuse(code fault.Code, mcp, field, format string, args ...any) *fault.Error {
	return fault.New(code, "%s cannot start in the cloud: %s", mcp, fmt.Sprintf(format, args...)).
		With(fault.Details{MCP: mcp, Target: catalog.Cloud, Field: field, Reason: Reason})
}

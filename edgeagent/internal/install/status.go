package install

import (
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Status is where one recipe stands on this device.
type Status struct {
	Name, Digest, Summary string
	State                 adapter.InstallState
	Approved              bool
	// Reason says why it failed. It holds no local path.
	Reason string
	// Phase is what a running attempt is doing.
	Phase    string
	Attempts int
	// Serving is the digest of the version that a launch runs. After a rollback it differs from Digest.
	Serving string
	// MCPs names those that need it.
	MCPs []string
	// Log is the end of what a failed attempt printed, and Source the path of a grant source. Both are for the owner alone.
	Log, Source string
	// Transient marks a failure that is worth trying again unasked, and Held a recipe that the owner has rolled back.
	Transient, Held bool
}

// Problem says why the recipe cannot be launched, and is empty when it can.
func (s Status) Problem() string {
	switch s.State {
	case adapter.InstallInstalled, adapter.InstallRolledBack:
		return ""
	case adapter.InstallApproved, adapter.InstallInstalling, adapter.InstallRemoved:
		return fmt.Sprintf("%s is being installed", s.Name)
	case adapter.InstallFailed:
		return fmt.Sprintf("the installation %s failed: %s", s.Name, s.Reason)
	case adapter.InstallApprovalRequired:
		return fmt.Sprintf("the installation %s awaits approval", s.Name)
	}
	return fmt.Sprintf("the installation %s was %s", s.Name, s.State)
}

// Next is the owner's next step, if there is one.
func (s Status) Next() string {
	switch s.State {
	case adapter.InstallFailed:
		return "run `fentaris edge installation retry " + s.Name + "`"
	case adapter.InstallApprovalRequired, adapter.InstallDenied, adapter.InstallRevoked:
		return "run `fentaris edge installation approve " + s.Name + "`"
	}
	return ""
}

// Status reads the record of a recipe. A recipe that Check refuses, or whose record cannot be read, has failed.
func (c *Coordinator) Status(name string, recipe *catalog.Install) Status {
	var r record
	err := c.Check(name, recipe)
	if err == nil {
		r, err = c.load(name)
	}
	if err == nil {
		return r.status(recipe)
	}
	status := Status{Name: name, State: adapter.InstallFailed, Reason: c.public(err, "")}
	if recipe != nil {
		status.Digest, status.Summary = recipe.Digest(), recipe.Summary()
	}
	return status
}

func (r record) status(recipe *catalog.Install) Status {
	s := Status{Name: r.Name, Digest: recipe.Digest(), Summary: recipe.Summary()}
	v := r.version(s.Digest)
	last := lastAttempt(v)
	s.State, s.Reason = r.state(s.Digest)
	s.Attempts, s.MCPs, s.Held = last.Number, v.RetainedBy, v.RolledBackTo != ""
	s.Approved, s.Source = approved(v), v.Approval.Grant.Path
	if serving := r.serving(s.Digest); serving != nil {
		s.Serving = serving.Digest
	}
	if running(v) {
		s.Phase = last.Phase
	}
	if s.State == adapter.InstallFailed {
		s.Log, s.Transient = last.Log, last.Transient
	}
	return s
}

// All returns the status of every recipe that is needed or has files here, by name and then newest first.
func (c *Coordinator) All() ([]Status, error) {
	names, err := c.Store.Names()
	var all []Status
	for _, name := range slices.Sorted(slices.Values(names)) {
		r, err := c.load(name)
		if err != nil {
			all = append(all, Status{Name: name, State: adapter.InstallFailed, Reason: err.Error()})
			continue
		}
		for _, v := range slices.Backward(r.Versions) {
			if recipe := recipeOf(v); recipe != nil && (len(v.RetainedBy) > 0 || v.Artifact.Folder != "") {
				all = append(all, c.Status(name, recipe))
			}
		}
	}
	return all, err
}

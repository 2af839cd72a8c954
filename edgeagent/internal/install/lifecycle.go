package install

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	keptAttempts = 5
	keptVersions = 16
	// maxInterruptions stops an attempt that kills its own agent from doing so for ever.
	maxInterruptions = 3
)

// record adds the rules of the lifecycle to a stored record. They read no file and no clock.
type record struct{ *adapter.InstallRecord }

// version returns an empty version, which is no part of the record, for a digest that it does not have.
func (r record) version(digest string) *adapter.InstallVersion {
	for _, v := range r.Versions {
		if v.Digest == digest {
			return v
		}
	}
	return &adapter.InstallVersion{}
}

// add returns a recipe's version, and makes room for it if it is new.
func (r record) add(recipe *catalog.Install) *adapter.InstallVersion {
	v := r.version(recipe.Digest())
	if v.Digest != "" {
		return v
	}
	idle := slices.IndexFunc(r.Versions, func(old *adapter.InstallVersion) bool {
		return old.Artifact.Folder == "" && len(old.RetainedBy) == 0 && !running(old) && !refused(old)
	})
	if len(r.Versions) >= keptVersions && idle >= 0 {
		r.Versions = slices.Delete(r.Versions, idle, idle+1)
	}
	v.Digest = recipe.Digest()
	v.Recipe, _ = json.Marshal(recipe, json.Deterministic(true)) // It is plain data, and was read from JSON.
	r.Versions = append(r.Versions, v)
	return v
}

// recipeOf returns nil for a recipe that a newer agent wrote.
func recipeOf(v *adapter.InstallVersion) *catalog.Install {
	var recipe catalog.Install
	if json.Unmarshal(v.Recipe, &recipe) != nil || recipe.Digest() != v.Digest {
		return nil
	}
	return &recipe
}

func lastAttempt(v *adapter.InstallVersion) *adapter.InstallAttempt {
	if len(v.Attempts) == 0 {
		return &adapter.InstallAttempt{}
	}
	return &v.Attempts[len(v.Attempts)-1]
}

func attempted(v *adapter.InstallVersion) bool { return len(v.Attempts) > 0 }

func running(v *adapter.InstallVersion) bool {
	return attempted(v) && lastAttempt(v).Ended.IsZero()
}

func approved(v *adapter.InstallVersion) bool { return v.Approval.State == adapter.InstallApproved }

func refused(v *adapter.InstallVersion) bool { return v.Approval.State != "" && !approved(v) }

func usable(v *adapter.InstallVersion) bool {
	return approved(v) && v.Artifact.Folder != "" && v.Artifact.Fault == ""
}

// state says where a recipe is in its lifecycle, and why if it has failed.
func (r record) state(digest string) (adapter.InstallState, string) {
	v := r.version(digest)
	last := lastAttempt(v)
	switch {
	case refused(v):
		return v.Approval.State, ""
	case v.RolledBackTo != "" && usable(r.version(v.RolledBackTo)):
		return adapter.InstallRolledBack, last.Failure
	case !approved(v):
		return adapter.InstallApprovalRequired, ""
	case v.RolledBackTo != "":
		return adapter.InstallFailed, "the version that it was rolled back to can no longer be used"
	case usable(v):
		return adapter.InstallInstalled, ""
	case running(v):
		return adapter.InstallInstalling, ""
	case last.Failure != "" && !resumable(v):
		return adapter.InstallFailed, last.Failure
	case v.Artifact.Fault != "" && !last.Interrupted:
		return adapter.InstallFailed, v.Artifact.Fault
	case attempted(v) && last.Failure == "":
		return adapter.InstallRemoved, ""
	}
	return adapter.InstallApproved, ""
}

func resumable(v *adapter.InstallVersion) bool {
	recent := v.Attempts[max(len(v.Attempts)-maxInterruptions, 0):]
	return lastAttempt(v).Interrupted &&
		(len(recent) < maxInterruptions || slices.ContainsFunc(recent, func(a adapter.InstallAttempt) bool { return !a.Interrupted }))
}

// serving returns the version that a launch of this recipe runs, or nil.
func (r record) serving(digest string) *adapter.InstallVersion {
	switch state, _ := r.state(digest); state {
	case adapter.InstallInstalled:
		return r.version(digest)
	case adapter.InstallRolledBack:
		return r.version(r.version(digest).RolledBackTo)
	}
	return nil
}

func (r record) activate(digest string) {
	if r.Active != digest {
		r.Active, r.Previous = digest, r.Active
	}
}

// interrupt ends the attempts whose process died, and returns their digests. The caller holds the work lock.
func (r record) interrupt(now time.Time) (digests []string) {
	for _, v := range r.Versions {
		if last := lastAttempt(v); running(v) {
			last.Ended, last.Interrupted, last.Failure = now, true, "the attempt was interrupted"
			digests = append(digests, v.Digest)
		}
	}
	return digests
}

// needed reports whether a version's files are to stay: an MCP needs them, or may be rolled back to them.
func (r record) needed(v *adapter.InstallVersion, wanted bool) bool {
	standsIn := slices.ContainsFunc(r.Versions, func(other *adapter.InstallVersion) bool {
		return other.RolledBackTo == v.Digest && len(other.RetainedBy) > 0
	})
	return !refused(v) && (len(v.RetainedBy) > 0 || standsIn || wanted && (v.Digest == r.Active || v.Digest == r.Previous))
}

func (r record) retained() bool {
	return slices.ContainsFunc(r.Versions, func(v *adapter.InstallVersion) bool { return len(v.RetainedBy) > 0 })
}

// refersTo reports whether a folder is an artifact, or is being made.
func (r record) refersTo(folder string) bool {
	return slices.ContainsFunc(r.Versions, func(v *adapter.InstallVersion) bool {
		return v.Artifact.Folder == folder || running(v) && lastAttempt(v).Folder == folder
	})
}

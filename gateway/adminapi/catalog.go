package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/plan"
)

// The routes that read and change the catalog. Plan needs a role, and the others the admin role.
const (
	// Plan compares a candidate with the catalog being served.
	Plan Route[PlanRequest, plan.Plan] = "plan"
	// Apply makes a candidate the next version. It answers 409 when the catalog is no longer at Base.
	Apply Route[ApplyRequest, Applied] = "apply"
	// History lists versions, newest first.
	History Route[HistoryRequest, []Version] = "history"
)

// Candidate is a configuration to plan or apply. Exactly one member is set.
type Candidate struct {
	// Sources is compiled and tested by the gateway itself.
	Sources *config.Sources `json:"sources,omitzero"`
	// Rollback names a stored version. It needs the admin role.
	Rollback int64 `json:"rollback,omitzero"`
}

// PlanRequest asks for a plan.
type PlanRequest struct {
	Candidate
	// Replay also judges the calls recorded in this much time before now. It needs the admin role.
	Replay catalog.Duration `json:"replay,omitzero"`
}

// Base is the catalog that a plan was made against.
type Base struct {
	Version int64  `json:"version"`
	Digest  string `json:"digest"`
}

// ApplyRequest asks for a new version.
type ApplyRequest struct {
	Candidate
	// Base, if set, must still be the gateway's catalog.
	Base *Base `json:"base,omitzero"`
	// Digest, if set, must be the candidate's.
	Digest  string `json:"digest,omitzero"`
	Message string `json:"message,omitzero"`
	Commit  string `json:"commit,omitzero"`
	// Wait is how long to wait for online devices to acknowledge.
	Wait catalog.Duration `json:"wait,omitzero"`
}

// Applied is the catalog after an apply.
type Applied struct {
	Version int64  `json:"version"`
	Digest  string `json:"digest"`
	// Changed is false when the candidate was being served already, and no version was made.
	Changed bool `json:"changed"`
	// WatchPaused is set when the catalog now differs from the folder that the gateway watches.
	WatchPaused bool `json:"watch_paused"`
	// Unacknowledged names the online devices that had not answered when the wait ended.
	Unacknowledged []string `json:"unacknowledged"`
}

// HistoryRequest asks for the newest versions.
type HistoryRequest struct {
	// Limit is 0 for all of them.
	Limit int `json:"limit,omitzero"`
}

// Version is one entry of the catalog's history.
type Version struct {
	Version int64     `json:"version"`
	Digest  string    `json:"digest"`
	Time    time.Time `json:"time"`
	Author  string    `json:"author"`
	// Origin is "apply", "rollback" or "folder".
	Origin string `json:"origin"`
	// Commit is the Git commit that the author named, with "-dirty" if the files differed from it.
	Commit  string `json:"commit"`
	Message string `json:"message"`
	// RollbackOf is the version that this one brought back.
	RollbackOf int64 `json:"rollback_of,omitzero"`
}

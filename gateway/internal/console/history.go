package console

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// edit is a row of the history: a version, or else a rejection.
type edit struct {
	Time time.Time
	*adminapi.Version
	// SameAs is the latest earlier version with the same meaning, whether or not a rollback brought it back.
	SameAs   int64
	Serving  bool
	Rejected *live.Rejection
}

// edits returns the versions, newest first.
func (c *console) edits(v *visit) ([]edit, error) {
	versions, err := invoke(c, v, adminapi.History, adminapi.HistoryRequest{})
	edits, latest, serving := make([]edit, len(versions)), map[string]int64{}, c.Catalog.Current().Version
	for i, version := range slices.Backward(versions) {
		edits[i] = edit{Time: version.Time, Version: &versions[i], SameAs: latest[version.Digest], Serving: version.Version == serving}
		latest[version.Digest] = version.Version
	}
	return edits, err
}

func (c *console) history(v *visit) (page, error) {
	edits, err := c.edits(v)
	if err != nil {
		return page{}, err
	}
	rejections, err := invoke(c, v, admin.ListRejections, adminapi.None{})
	for _, rejected := range rejections {
		// It stands above the version that went on serving, whatever the gateways' clocks say.
		at := slices.IndexFunc(edits, func(e edit) bool { return e.Version != nil && e.Version.Version <= rejected.Serving })
		if at < 0 {
			at = len(edits)
		}
		edits = slices.Insert(edits, at, edit{Time: rejected.Time, Rejected: &rejected})
	}
	var shown list[edit]
	shown.Items, shown.Pager = paginate(v, edits)
	return page{"history", "History", shown}, err
}

type versionPlan struct {
	edit
	Plan *plan.Plan
}

// version shows the plan that led to a version, as it reads with the claims that are stored today.
func (c *console) version(v *visit) (page, error) {
	edits, err := c.edits(v)
	if err != nil {
		return page{}, err
	}
	at := slices.IndexFunc(edits, func(e edit) bool { return strconv.FormatInt(e.Version.Version, 10) == v.PathValue("version") })
	if at < 0 {
		return page{}, notFound("There is no such version.")
	}
	var previous int64 // Numbers jump at a restore.
	if at+1 < len(edits) {
		previous = edits[at+1].Version.Version
	}
	from, err := c.Catalog.At(v.Context(), previous)
	if err != nil {
		return page{}, err
	}
	to, err := c.Catalog.At(v.Context(), edits[at].Version.Version)
	if err != nil {
		return page{}, err
	}
	change, err := plan.Between(from.Catalog, to.Catalog, plan.World{Claims: c.Auth.Claims()})
	return page{"version", fmt.Sprintf("Version %d", to.Version), versionPlan{edits[at], change}}, err
}

package console

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const maxVersionsShown = 500

func (c *console) history(v *visit) (page, error) {
	versions, err := invoke(c, v, adminapi.History, adminapi.HistoryRequest{Limit: maxVersionsShown})
	return page{"history", "History", versions}, err
}

// version shows the plan that led to a version, as it reads with the claims that are stored today.
func (c *console) version(v *visit) (page, error) {
	versions, err := invoke(c, v, adminapi.History, adminapi.HistoryRequest{})
	if err != nil {
		return page{}, err
	}
	for i, version := range versions {
		if strconv.FormatInt(version.Version, 10) != v.PathValue("version") {
			continue
		}
		var previous int64 // Numbers jump at a restore.
		if i+1 < len(versions) {
			previous = versions[i+1].Version
		}
		from, err := c.Catalog.At(v.Context(), previous)
		if err != nil {
			return page{}, err
		}
		to, err := c.Catalog.At(v.Context(), version.Version)
		if err != nil {
			return page{}, err
		}
		change, err := plan.Between(from.Catalog, to.Catalog, plan.World{Claims: c.Auth.Claims()})
		return page{"version", fmt.Sprintf("Version %d", version.Version), versionPlan{version, change}}, err
	}
	return page{}, &adminapi.Error{Status: http.StatusNotFound, Message: "There is no such version."}
}

type versionPlan struct {
	adminapi.Version
	Plan *plan.Plan
}

package desired

import (
	"maps"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// maxRetired bounds the earlier recipes of one MCP that are remembered.
const maxRetired = 16

// History says when each MCP's earlier recipes were replaced. That is what upgrade_grace counts from. It is stored.
type History struct {
	CatalogVersion int64                      `json:"catalog_version"`
	Recipes        map[string][]RecipeVersion `json:"recipes,omitempty"`
}

// RecipeVersion is one recipe of an MCP. The current one comes first, and is not retired.
type RecipeVersion struct {
	Digest  string    `json:"digest"`
	Retired time.Time `json:"retired,omitzero"`
	// SignsIn marks a recipe that runs with the account of the device's owner.
	SignsIn bool `json:"signs_in,omitzero"`
	// Recipe is kept only while it may serve under upgrade_grace on agents that are too old for the current one.
	Recipe *catalog.Recipe `json:"recipe,omitzero"`
}

// WithRecipes returns the history with the recipes of a catalog that is being replaced, for New to keep what it needs.
func (h History) WithRecipes(replaced *catalog.Catalog) History {
	h.Recipes = maps.Clone(h.Recipes)
	for name, mcp := range replaced.MCPs {
		digest := mcp.Recipe.Digest()
		if i := slices.IndexFunc(h.Recipes[name], func(v RecipeVersion) bool { return v.Digest == digest }); i >= 0 {
			h.Recipes[name] = slices.Clone(h.Recipes[name])
			h.Recipes[name][i].Recipe = &mcp.Recipe
		}
	}
	return h
}

// withCurrent returns the versions once digest is the current one.
func withCurrent(versions []RecipeVersion, digest string, now time.Time) []RecipeVersion {
	next := []RecipeVersion{{Digest: digest}}
	for _, earlier := range versions {
		if earlier.Retired.IsZero() {
			earlier.Retired = now
		}
		if earlier.Digest != digest && len(next) <= maxRetired {
			next = append(next, earlier)
		}
	}
	return next
}

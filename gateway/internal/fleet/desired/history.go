package desired

import "time"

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

package account

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// CheckKeys refuses a catalog that would have people connect accounts which cannot be stored.
func CheckKeys(keys *encryption.Keys, cat *catalog.Catalog) error {
	err := keys.Usable()
	if err == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(cat.MCPs)) {
		if cat.MCPs[name].NeedsAccount() && meantForCloud(cat, name) {
			return fmt.Errorf("people connect their own accounts to the MCP %q, but %w", name, err)
		}
	}
	return nil
}

// meantForCloud leaves out an MCP whose placements name only devices, which keep their own tokens.
func meantForCloud(cat *catalog.Catalog, mcp string) bool {
	placed := false
	for _, p := range cat.Placements {
		if p.MCP == mcp {
			if placed = true; p.Target == catalog.Cloud || slices.Contains(p.Alternatives, catalog.Cloud) {
				return true
			}
		}
	}
	return !placed
}

// Offered reports whether a viewer has an account to connect at an MCP.
func Offered(v live.Viewer, mcp string) bool {
	_, takesAccounts := v.AccountTerms[mcp]
	return takesAccounts && v.Rights.Reaches(mcp) && slices.Contains(v.Placement.Choices(v.Subject, mcp), catalog.Cloud)
}

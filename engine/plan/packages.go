package plan

import (
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// withPackages adds to the changes of installations which of their pinned packages come and go.
func withPackages(changes []Change, from, to *catalog.Catalog) []Change {
	for i, change := range changes {
		if change.Action != Update {
			continue
		}
		name := strings.TrimPrefix(change.Address, "install.")
		if removed, added := to.Installs[name].PackageChanges(from.Installs[name]); len(removed)+len(added) > 0 {
			changes[i].Attributes = append(change.Attributes, Attribute{Name: "node_package.packages", Added: added, Removed: removed})
		}
	}
	return changes
}

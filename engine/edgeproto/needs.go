package edgeproto

import "github.com/fentaris/fentaris-go/engine/catalog"

// Needs returns the oldest version whose agents run a recipe as it is written, and the part of the recipe that asks
// for it. An older agent would drop that part unread, so it is never sent the recipe.
func Needs(recipe catalog.Recipe) (version Version, part string) {
	switch {
	case recipe.Sandbox.FiltersHosts():
		return V6, "sandbox.hosts"
	case recipe.Sandbox.Memory != 0:
		return V6, "sandbox.memory"
	case recipe.Sandbox.Processes != 0:
		return V6, "sandbox.processes"
	case pinsTree(recipe):
		return V6, "package_lock"
	case recipe.OAuth() != nil:
		return V5, "oauth"
	case recipe.KeepsData():
		return V4, "path.data"
	case recipe.HTTP != nil && recipe.HTTP.Transport != "":
		return V4, "the transport " + string(recipe.HTTP.Transport)
	case len(recipe.Installs) > 0:
		return V3, "managed installation"
	}
	return V1, ""
}

func pinsTree(recipe catalog.Recipe) bool {
	for _, install := range recipe.Installs {
		if install != nil && install.NodePackage != nil && install.NodePackage.Lock != nil {
			return true
		}
	}
	return false
}

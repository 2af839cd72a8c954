package live

// Catalog is the versioned catalog of one tenant.
type Catalog struct {
	current
}

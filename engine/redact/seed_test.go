package redact

import "flag"

// Every run draws the same cases. Pass -rapid.seed=0 for new ones.
var _ = flag.Set("rapid.seed", "1")

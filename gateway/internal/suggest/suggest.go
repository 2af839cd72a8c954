// Package suggest finds the name that someone probably meant.
package suggest

import (
	"strings"

	"github.com/agext/levenshtein"
)

// maxBytes bounds the cost of a comparison.
const maxBytes = 256

// Nearest returns the first of the names that are least unlike the given one, or "" if none is near. Case is ignored.
func Nearest(given string, names []string) (best string) {
	given = strings.ToLower(strings.TrimSpace(given))
	given = given[:min(len(given), maxBytes)]
	limit := min(len(given), 3)
	for _, name := range names {
		if distance := levenshtein.Distance(given, strings.ToLower(name), nil); distance < limit {
			best, limit = name, distance
		}
	}
	return best
}

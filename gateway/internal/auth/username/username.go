// Package username says what can name a user, whether a key, a token or an operator gives the name.
package username

import (
	"fmt"
	"strings"
	"unicode"
)

const maxLength = 256

// Check says why a text cannot name a user, or returns nil.
func Check(user string) error {
	if user == "" || len(user) > maxLength || strings.TrimSpace(user) != user || strings.ContainsFunc(user, unicode.IsControl) {
		return fmt.Errorf("%.300q is no user name: one has 1 to %d bytes, with no control characters and no spaces around it", user, maxLength)
	}
	return nil
}

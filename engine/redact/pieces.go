package redact

import "strings"

const (
	// shortestSecret is the length below which a value occurs in any text by chance, so that masking it would garble
	// every result and give the value away as well.
	shortestSecret = 4
	// shortestLine is the same for one line of a secret, which may be as common as "clusters:".
	shortestLine = 16
)

// Pieces returns what to look for in order to keep secrets out of a server's words: each secret, and each of its lines,
// since a log is cleaned a line at a time.
func Pieces(secrets ...string) (pieces []string) {
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		pieces = append(pieces, secret)
		shortest := shortestLine
		if strings.HasPrefix(secret, "-----BEGIN ") {
			shortest = shortestSecret // The last line of a key has any length, and is never common.
		}
		// A key inside a JSON file has its line ends escaped, and a server prints them as they are meant.
		for line := range strings.Lines(strings.ReplaceAll(secret, `\n`, "\n")) {
			if line = strings.TrimSpace(line); len(line) >= shortest && line != secret {
				pieces = append(pieces, line)
			}
		}
	}
	return pieces
}

package sandbox

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// anyScratch matches the random names that owe nothing to the file they are for.
	anyScratch = regexp.MustCompile(`^\.?(tmp|sed)[-._]?[\w-]{6,}(\.te?mp)?$|^\.?[0-9a-f-]{12,}\.te?mp$`)
	// numberedScratch matches an ending with a process id, a time or random characters before its own.
	numberedScratch = regexp.MustCompile(`^([-._]([0-9a-f]*[0-9][0-9a-f]*|[\w-]*([0-9A-Z][\w-]{5}|[\w-]{5}[0-9A-Z])[\w-]*|[a-z0-9_]{8}))+\.te?mp$`)
	// These match what programs add to a file's name. A random ending counts only if it is no word.
	scratchEnding = regexp.MustCompile(`^(~|\.(new|part|swp)|[-._]te?mp[-._]?[\w-]*[0-9][\w-]*|[-._]te?mp([-._]?[\w-]{6,})?)$`)
	randomEnding  = regexp.MustCompile(`^[-._]?[\w-]{6,}$`)
	// pythonEnding is random too, but now and then has only small letters.
	pythonEnding = regexp.MustCompile(`^[-._]?[a-z_]{8}$`)
)

// isScratch reports whether a name is one under which programs write the next version of a file. Such a name must be
// one that no other program looks for, as a shell does for .profile, or writes to, as it may to secret.json.tmp.
func isScratch(name, file string) bool {
	extension := filepath.Ext(strings.TrimPrefix(file, "."))
	bare := strings.TrimSuffix(name, extension)
	own := strings.TrimSuffix(file, extension) + ".tmp"
	if anyScratch.MatchString(name) || anyScratch.MatchString(bare) || name == own || bare == own {
		return true
	}
	for _, start := range []string{file, "." + file} {
		ending, ok := strings.CutPrefix(name, start)
		random := randomEnding.MatchString(ending) && (ending != strings.ToLower(ending) || strings.ContainsAny(ending, "0123456789"))
		if ok && (random || scratchEnding.MatchString(ending) || numberedScratch.MatchString(ending) || extension != "" && pythonEnding.MatchString(ending)) {
			return true
		}
	}
	return false
}

// headerSize is how much of a companion isCompanionContent needs.
const headerSize = 8

// companions maps the endings of the files that belong to another, and that all its users share, to the ways in which
// they start: SQLite's journals, and a lock, which is empty.
var companions = map[string][]string{
	"-journal": {"\xd9\xd5\x05\xf9", "\x00\x00\x00\x00\x00\x00\x00\x00"},
	"-wal":     {"\x37\x7f\x06\x82", "\x37\x7f\x06\x83"},
	"-shm":     {"\x18\xe2\x2d", "\x00\x00\x00"},
	".lock":    nil,
}

// isCompanionContent tells a companion from a neighbour that only has the name of one.
func isCompanionContent(ending string, header []byte) bool {
	return len(header) == 0 || slices.ContainsFunc(companions[ending], func(start string) bool { return bytes.HasPrefix(header, []byte(start)) })
}

package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxClimbs bounds the .. that a cleaned path starts with, since each gives it another reading.
const maxClimbs = 64

var tooManyClimbs = strings.Repeat("../", maxClimbs+1)

var (
	errClimbsFar = fmt.Errorf("the path climbs out of more than the limit of %d folders: write it plainly", maxClimbs)
	errNUL       = errors.New("the path holds a NUL character")
	errClimbs    = errors.New("the path starts with .., so it may or may not lead into the folder")
	errBackslash = errors.New("the path holds a backslash, and the answer depends on the operating system")
	errSpelling  = errors.New("the answer depends on how the server reads the path: write it plainly, as the rule does")
)

// pathTest is a question about a cleaned path: whether it lies within a folder, or matches a pattern.
type pathTest struct {
	target string
	asks   func(name, target string) (bool, error)
	// isPattern tells a pattern from a folder.
	isPattern bool
}

func withinTest(folder string) pathTest { return pathTest{target: cleanWindows(folder), asks: within} }

func matchTest(pattern string) pathTest {
	return pathTest{target: pattern, asks: matches, isPattern: true}
}

// matches takes a drive's letter in either case.
func matches(name, pattern string) (bool, error) {
	matched, err := doublestar.Match(pattern, name)
	if matched || err != nil || !hasDrive(name) || !strings.Contains(pattern, ":") {
		return matched, err
	}
	return doublestar.Match(pattern, string(name[0]^0x20)+name[1:])
}

func within(name, folder string) (bool, error) {
	if isAbsolute(folder) && climbs(name) {
		return false, errClimbs
	}
	if folder == "." {
		return !isAbsolute(name) && !climbs(name), nil
	}
	rest, inside := strings.CutPrefix(name, strings.TrimSuffix(folder, "/")+"/")
	return name == folder || inside && !climbs(rest), nil
}

// constant answers for a path that the configuration itself gives.
func (t pathTest) constant(name string) (bool, error) {
	if strings.ContainsRune(name, 0) {
		return false, errNUL
	}
	answer, err := t.asks(cleanWindows(name), t.target)
	if err != nil || !strings.Contains(name, `\`) || hasDrive(name) {
		return answer, err
	}
	if other, err := t.asks(path.Clean(name), t.target); err != nil || other != answer {
		return false, errBackslash
	}
	return answer, nil
}

// agreed answers for a caller's path. Policy does not know where a call will run, nor how the server there finds a
// file, so there is an answer only if every reading gives the same one.
func (t pathTest) agreed(name string) (bool, error) {
	if strings.ContainsRune(name, 0) {
		return false, errNUL
	}
	windows, posix := cleanWindows(name), path.Clean(name)
	answer, err := t.asks(windows, t.target)
	if err != nil {
		return false, err
	}
	if posix != windows {
		// Outside Windows, C:\a is a name that no file has. It may match, but its failing to proves nothing.
		other, err := t.asks(posix, t.target)
		if err != nil || other != answer && (other || !hasDrive(name) || !hasDrive(posix)) {
			return false, errSpelling
		}
	}
	others := []string{windows, cleanLeniently(name), cleanShare(name)}
	if answer {
		if hasDrive(windows) && !hasDrive(name) { // ./C:/a is on no drive.
			return false, errSpelling
		}
		for _, other := range slices.Compact(others)[1:] {
			if may, err := t.mayHold(other); !may {
				return false, cmp.Or(err, errSpelling)
			}
		}
		return true, nil
	}
	if others = append(others, posix); strings.Contains(name, "..") {
		for _, joined := range []string{path.Clean("./" + name), cleanWindows("./" + name)} {
			if climbs(joined) { // Joined to a folder, /../a leaves it.
				others = append(others, joined)
			}
		}
	}
	for _, other := range distinct(others) {
		if may, err := t.mayHoldUnderAnyRoot(other); may || err != nil {
			return false, cmp.Or(err, errSpelling)
		}
	}
	return false, nil
}

// mayHold asks on behalf of a file system that ignores case, and of a server that has a root of its own.
func (t pathTest) mayHold(name string) (bool, error) {
	for _, each := range withFolded(name, t.target) {
		names, err := anchorings(each.name, each.target)
		if err != nil {
			return false, err
		}
		for _, name := range names {
			// One that climbs fails, and has another anchoring that does not.
			if holds, err := t.asks(name, each.target); holds || errors.Is(err, errTooMuch) {
				return holds, err
			}
		}
	}
	return false, nil
}

// mayHoldUnderAnyRoot adds that, for a relative target, any folder of an absolute path may be the server's root.
func (t pathTest) mayHoldUnderAnyRoot(name string) (bool, error) {
	if isAbsolute(t.target) || strings.HasPrefix(t.target, "**/") || !isAbsolute(name) && !strings.HasPrefix(name, "~/") {
		return t.mayHold(name)
	}
	target := t.target
	for climbs(target) {
		target = target[min(3, len(target)):]
	}
	if !t.isPattern {
		return target == "" || target == "." || strings.Contains(foldCase("/"+name+"/"), foldCase("/"+target+"/")), nil
	}
	if may, err := t.mayHold(name); may || err != nil {
		return may, err
	}
	t.target = "**/" + target
	return t.mayHold(name)
}

type pathQuestion struct{ name, target string }

// withFolded lists a question as it is, and in lower case if that is another.
func withFolded(name, target string) []pathQuestion {
	return slices.Compact([]pathQuestion{{name, target}, {foldCase(name), foldCase(target)}})
}

// anchorings lists the paths that a cleaned one may be the same as, written from where the target starts.
func anchorings(name, target string) ([]string, error) {
	names, rooted := []string{name}, name
	if hasDrive(name) {
		rooted = name[2:]
	} else if len(name) > 2 && hasDrive(name[:2]+"/") { // C:a lies in that drive's working folder.
		names = append(names, path.Clean(name[2:]), name[:2]+path.Clean("/"+name[2:]))
		rooted = names[1]
	}
	switch {
	case hasDrive(target) && path.IsAbs(name):
		return append(names, target[:2]+name), nil
	case isAbsolute(target) || strings.HasPrefix(target, "{"):
		names = append(names, rooted)
	}
	if isAbsolute(target) || target == "." || climbs(target) {
		return slices.Compact(names), nil
	}
	if strings.HasPrefix(rooted, tooManyClimbs) {
		return nil, errClimbsFar
	}
	// A server may join the path to its root, and a path that climbs out of the working folder may come back in.
	inside := strings.TrimPrefix(path.Clean("/"+rooted), "/")
	names = append(names, inside)
	for rest := rooted; climbs(rest) && inside != ""; rest = rest[min(3, len(rest)):] {
		_, inside, _ = strings.Cut(inside, "/")
		names = append(names, inside)
	}
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" }), nil
}

func cleanWindows(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if hasDrive(name) {
		return strings.ToUpper(name[:2]) + path.Clean(name[2:])
	}
	return path.Clean(name)
}

var (
	devicePrefix = regexp.MustCompile(`^/(/[.?]|\?\?)/+(?i:unc(/))?`)
	shareRoot    = regexp.MustCompile(`^//([.?]/+(?i:unc)/+[^/]+/+[^/]+|[.?]/|[^/]+/+[^/]+)`)
)

// cleanLeniently also drops what Windows does: a prefix such as \\?\, the type of a stream, and the dots and spaces
// that end a name. Many servers trim the whole path too.
func cleanLeniently(name string) string {
	name = strings.ReplaceAll(strings.TrimSpace(name), `\`, "/")
	if strings.HasPrefix(name, "//") || strings.HasPrefix(name, "/??/") {
		name = devicePrefix.ReplaceAllString(name, "$2$2")
	}
	return cleanWindows(trimNames(name))
}

func trimNames(name string) string {
	if !strings.Contains(name, ":$") && !strings.Contains(name, "./") && !strings.Contains(name, " /") && strings.TrimRight(name, ". ") == name {
		return name
	}
	names := strings.Split(name, "/")
	for i, each := range names {
		if stream, _, typed := strings.Cut(each, ":$"); typed {
			if each = stream; strings.Contains(stream, ":") { // The stream's name goes with its type.
				each = stream[:strings.LastIndexByte(stream, ':')]
			}
		}
		if names[i] = strings.TrimRight(each, ". "); names[i] == "" {
			names[i] = strings.TrimRight(each, " ")
		}
	}
	return strings.Join(names, "/")
}

// cleanShare reads \\host\share and \\?\ as Windows does, as roots that .. does not leave.
func cleanShare(name string) string {
	if name = strings.ReplaceAll(name, `\`, "/"); strings.HasPrefix(name, "//") {
		root := shareRoot.FindString(name)
		name = root + path.Clean("/"+name[len(root):])
	}
	return cleanLeniently(name)
}

// hasDrive reports whether a path starts like C:\ or C:/.
func hasDrive(name string) bool {
	return len(name) > 2 && name[0]|0x20 >= 'a' && name[0]|0x20 <= 'z' && name[1] == ':' && (name[2] == '/' || name[2] == '\\')
}

func isAbsolute(cleaned string) bool { return path.IsAbs(cleaned) || hasDrive(cleaned) }

func climbs(cleaned string) bool { return cleaned == ".." || strings.HasPrefix(cleaned, "../") }

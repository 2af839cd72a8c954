package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fentaris/fentaris-go/engine/statefile"
	"github.com/fentaris/fentaris-go/hclspec"
)

const (
	maxBytes = 64 << 20
	// maxEntries bounds the search, for when the folder is a whole disk by mistake.
	maxEntries = 500_000

	byteOrderMark = "\ufeff"
	varsSuffix    = ".vars.hcl"
	varPrefix     = "FENTARIS_VAR_"
)

// Options gives variables their values. Vars wins over VarFiles, and those over Environ; a later one over an earlier.
type Options struct {
	// Vars holds NAME=VALUE pairs.
	Vars []string
	// VarFiles holds the paths of files of assignments.
	VarFiles []string
	// Environ is an environment as os.Environ gives it. Only FENTARIS_VAR_NAME is read.
	Environ []string
}

// Sources is all that a catalog is compiled from. It is what `apply` sends and a gateway stores.
type Sources struct {
	// Files maps each path, relative to the folder and with forward slashes, to its text.
	Files map[string]string `json:"files"`
	// Attachments does the same for the other files that those name: npm's lock files.
	Attachments map[string]string `json:"attachments,omitempty"`
	// Vars and EnvVars map a variable's name to its value as typed. EnvVars may name variables that do not exist.
	Vars     map[string]string `json:"vars,omitempty"`
	EnvVars  map[string]string `json:"env_vars,omitempty"`
	VarFiles []VarFile         `json:"var_files,omitempty"`
	// Lock is the text of the lock file, or nil when there is none.
	Lock *string `json:"lock,omitzero"`
}

// VarFile is a file of assignments to variables.
type VarFile struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Equal reports whether two sets of sources are the same to the letter. Either may be nil.
func (s *Sources) Equal(other *Sources) bool {
	if s == nil || other == nil {
		return s == other
	}
	sameLock := s.Lock == other.Lock || s.Lock != nil && other.Lock != nil && *s.Lock == *other.Lock
	return sameLock && maps.Equal(s.Files, other.Files) && maps.Equal(s.Attachments, other.Attachments) && maps.Equal(s.Vars, other.Vars) &&
		maps.Equal(s.EnvVars, other.EnvVars) && slices.Equal(s.VarFiles, other.VarFiles)
}

// Read collects a folder's configuration. An error about its files is a Diagnostics.
func Read(dir string, options Options) (*Sources, error) {
	return new(reader).read(dir, options)
}

// reader walks one folder once.
type reader struct {
	root string
	// folders and files hold the real paths that were met, so that what has two names is read once.
	folders, files map[string]bool
	// attached holds the real paths of the attachments.
	attached       map[string]bool
	entries, bytes int
	problems       Diagnostics
}

// visitor is given a file's name in the configuration and its real path.
type visitor func(name, real string)

func (r *reader) read(dir string, options Options) (*Sources, error) {
	sources := &Sources{Files: map[string]string{}, Vars: map[string]string{}, EnvVars: map[string]string{}}
	for _, pair := range options.Vars {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" || !utf8.ValidString(pair) {
			return nil, fmt.Errorf("--var takes NAME=VALUE, such as env=prod, not %q", pair)
		}
		sources.Vars[name] = value
	}
	for _, pair := range options.Environ {
		if rest, ok := strings.CutPrefix(pair, varPrefix); ok {
			name, value, _ := strings.Cut(rest, "=")
			sources.EnvVars[name] = value
		}
	}
	err := r.walk(dir, func(name, real string) {
		switch {
		case name == LockFileName:
			sources.Lock = new(normalise(r.text(name, real)))
		case !strings.HasSuffix(name, varsSuffix):
			sources.Files[name] = normalise(r.text(name, real))
		}
	})
	if err != nil {
		return nil, err
	}
	r.attach(sources)
	for _, file := range options.VarFiles {
		name := filepath.ToSlash(file)
		if inside, err := filepath.Rel(dir, file); err == nil && filepath.IsLocal(inside) {
			name = filepath.ToSlash(inside)
		}
		sources.VarFiles = append(sources.VarFiles, VarFile{Name: name, Text: normalise(r.text(name, file))})
	}
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return sources, nil
}

// attach reads the files that the configuration names. The compiler reports one that is missing, where it is named.
func (r *reader) attach(sources *Sources) {
	r.attached = map[string]bool{}
	names := map[string]bool{}
	for name, text := range sources.Files {
		for _, attachment := range hclspec.Attachments(hclspec.File{Name: name, Text: text}) {
			names[attachment] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		real, err := filepath.EvalSymlinks(filepath.Join(r.root, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			r.fail(name, "Cannot read this file", "%v.", cause(err))
			continue
		}
		if !r.holds(name, real) {
			continue
		}
		if info, err := os.Stat(real); err == nil && !info.Mode().IsRegular() {
			r.fail(name, "Not a regular file", "Name the package-lock.json itself.")
			continue
		}
		if sources.Attachments == nil {
			sources.Attachments = map[string]string{}
		}
		sources.Attachments[name], r.attached[real] = normalise(r.text(name, real)), true
	}
}

// holds reports whether a real path lies in the folder, and records it if not.
func (r *reader) holds(name, real string) bool {
	if inside, err := filepath.Rel(r.root, real); err != nil || !filepath.IsLocal(inside) {
		r.fail(name, "Link leaves the folder", "A configuration is only what its folder holds. Copy the target in, or remove the link.")
		return false
	}
	return true
}

// walk visits the lock file and every *.hcl file in and below dir.
func (r *reader) walk(dir string, visit visitor) (err error) {
	if r.root, err = filepath.Abs(dir); err == nil {
		r.root, err = filepath.EvalSymlinks(r.root)
	}
	if err != nil {
		return fmt.Errorf("cannot open the folder %s: %w", dir, cause(err))
	}
	if info, err := os.Stat(r.root); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: name the folder that holds the configuration", dir)
	}
	r.folders, r.files = map[string]bool{}, map[string]bool{}
	r.folder("", r.root, visit)
	if r.entries > maxEntries {
		return fmt.Errorf("%s holds more than %d files and folders: name the folder that holds only the configuration", dir, maxEntries)
	}
	return nil
}

func (r *reader) folder(name, real string, visit visitor) {
	if r.folders[real] {
		return
	}
	r.folders[real] = true
	entries, err := os.ReadDir(real)
	if err != nil {
		r.fail(name, "Cannot read this folder", "%v.", cause(err))
	}
	for _, entry := range entries {
		if r.entries++; r.entries > maxEntries {
			return
		}
		if !strings.HasPrefix(entry.Name(), ".") {
			r.entry(path.Join(name, entry.Name()), filepath.Join(real, entry.Name()), entry.Type(), visit)
		}
	}
}

func (r *reader) entry(name, real string, mode fs.FileMode, visit visitor) {
	wanted := strings.HasSuffix(name, ".hcl") || name == LockFileName
	if mode&fs.ModeSymlink != 0 {
		info, err := os.Stat(real)
		if err == nil {
			mode = info.Mode()
			real, err = filepath.EvalSymlinks(real)
		}
		if !mode.IsDir() && (!wanted || strings.HasSuffix(name, varsSuffix)) {
			return
		}
		if err != nil {
			r.fail(name, "Broken link", "It cannot be followed: %v. Repair or remove it.", cause(err))
			return
		}
		if !r.holds(name, real) || r.isBelowPrivate(real) {
			return
		}
	}
	switch {
	case mode.IsDir() && statefile.IsPrivate(real):
	case mode.IsDir():
		r.folder(name, real, visit)
	case !wanted:
	case !mode.IsRegular():
		r.fail(name, "Not a regular file", "Remove it, or give it a name that does not end in .hcl.")
	case strings.HasSuffix(name, varsSuffix):
		visit(name, real)
	case !r.files[real]:
		r.files[real] = true
		visit(name, real)
	}
}

// isBelowPrivate reports whether a real path within the root lies in a folder where servers write.
func (r *reader) isBelowPrivate(real string) bool {
	for folder := filepath.Dir(real); len(folder) > len(r.root); folder = filepath.Dir(folder) {
		if statefile.IsPrivate(folder) {
			return true
		}
	}
	return false
}

// text returns a file as it is stored, or records why it cannot be used.
func (r *reader) text(name, real string) string {
	if r.bytes > maxBytes {
		return ""
	}
	file, err := os.Open(real)
	if err != nil {
		r.fail(name, "Cannot read this file", "%v.", cause(err))
		return ""
	}
	defer file.Close()
	var text strings.Builder
	size, err := io.Copy(&text, io.LimitReader(file, int64(maxBytes-r.bytes)+1))
	switch r.bytes += int(size); {
	case err != nil:
		r.fail(name, "Cannot read this file", "%v.", cause(err))
	case r.bytes > maxBytes:
		r.problems = append(r.problems, tooLarge(name))
	case !utf8.ValidString(name):
		r.fail(strings.ToValidUTF8(name, "?"), "The file's name is not UTF-8", "Rename it.")
	default:
		r.problems = append(r.problems, checkEncoding(name, text.String())...)
	}
	return text.String()
}

func (r *reader) fail(name, summary, format string, args ...any) {
	r.problems = append(r.problems, Diagnostic{Severity: Error, File: name, Summary: summary, Detail: fmt.Sprintf(format, args...)})
}

func tooLarge(name string) Diagnostic {
	return Diagnostic{Severity: Error, File: name, Summary: "The configuration is too large",
		Detail: fmt.Sprintf("Its files together may hold %d MiB.", maxBytes>>20)}
}

// checkEncoding refuses what HCL would not read as an editor shows it.
func checkEncoding(name, text string) Diagnostics {
	text = normalise(text)
	refuse := func(offset int, summary, detail string) Diagnostics {
		return Diagnostics{{Severity: Error, File: name, Line: rangeAt(name, text, offset).Start.Line, Summary: summary, Detail: detail}}
	}
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		offset := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError })
		return refuse(offset, "The file is not UTF-8 text", "It has another encoding, or holds a zero byte. Save it as UTF-8.")
	}
	// HCL ends no line there, so a comment would swallow the rules after it.
	if offset := strings.IndexByte(text, '\r'); offset >= 0 {
		return refuse(offset, "A line ends in a carriage return alone", "Save the file with LF or CRLF line ends.")
	}
	return nil
}

// normalise drops what only tells how a file was saved: a byte order mark, and carriage returns before line feeds.
func normalise(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, byteOrderMark), "\r\n", "\n")
}

// cause drops the path from a file error, where the message names the file already.
func cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

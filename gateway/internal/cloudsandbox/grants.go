package cloudsandbox

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/realpath"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
)

// settingsFolder is where a service keeps the gateway's environment.
const settingsFolder = "/etc/fentaris"

// The faults of a grant, each with its next step. None names the path.
var (
	errMissing   = errors.New("does not exist, or the gateway may not open it. Ask your operator to make it, or to change cloud_values")
	errNotFolder = errors.New("is not a folder. Ask your operator to change cloud_values")
	errNotFile   = errors.New("is not a regular file. Ask your operator to change cloud_values")
	errHidden    = errors.New("holds, or lies in, the gateway's state, data, settings or secret files. Ask your operator to grant a narrower one, or to move those")
	errControls  = errors.New("would let it change the gateway's program or the configuration that it watches. " +
		"Ask your operator to grant one outside the configuration folder, or to make it read-only")
	errOnPath = errors.New("would let it put a program on the gateway's PATH, from which programs run unconfined. " +
		"Ask your operator to grant a narrower one, or to make it read-only")
	errRelative = errors.New("is relative, and its cwd lies in an installation or in path.data, or has no value. Ask your operator to give an absolute path")
	errPlanted  = errors.New("leads, by a link, out of a folder that a server may write. Ask your operator to remove that link")
)

// place returns where a path leads from the gateway's working folder. It need not exist yet.
func place(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if real, ok := realpath.Leads(absolute); err == nil && ok {
		return real, nil
	}
	return absolute, err
}

// grant is one value of a folder or file field.
type grant struct {
	name  string
	field catalog.Field
	// given is the value, and path that made absolute, or empty if the folder that it starts from is not known.
	given, path string
}

// grantsOf returns those of a filler's MCP. A field with no value grants nothing.
func grantsOf(filler *cloudvalues.Filler) (grants []grant) {
	recipe := filler.Catalog.MCPs[filler.MCP].Recipe
	cwd, noCwd := recipe.Stdio.Cwd.Expand(filler.Resolve)
	for _, name := range slices.Sorted(maps.Keys(recipe.Setup)) {
		field, part := recipe.Setup[name], catalog.Part{Setup: name}
		if field.Kind != catalog.FieldFolder && field.Kind != catalog.FieldFile {
			continue
		}
		values, _ := filler.Resolve(part)
		for _, value := range values {
			if value != "" && !filepath.IsAbs(value) && noCwd != nil {
				grants = append(grants, grant{name, field, value, ""})
				continue
			}
			path := value
			if !filepath.IsAbs(path) && !slices.Contains(recipe.Stdio.Cwd, part) {
				path = filepath.Join(cwd, path)
			}
			if path, err := filepath.Abs(path); err == nil && value != "" {
				grants = append(grants, grant{name, field, value, path})
			}
		}
	}
	return grants
}

// readPaths returns those of a sandbox block, with ~ filled in.
func readPaths(declared catalog.Sandbox) (paths []string) {
	for _, path := range declared.Read {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~") {
			path = filepath.Join(home, path[1:])
		}
		paths = append(paths, path)
	}
	return paths
}

// HiddenFrom returns the files and folders that no confined process may reach while a catalog is served.
func (s *Sandbox) HiddenFrom(cat *catalog.Catalog) []string {
	hidden := slices.Concat([]string{s.StateDir, s.DataDir}, s.Hidden, cat.SecretFiles())
	if _, err := os.Lstat(settingsFolder); err == nil {
		hidden = append(hidden, settingsFolder)
	}
	return slices.DeleteFunc(hidden, func(path string) bool { return path == "" })
}

// writable returns the folders in which any confined server of a catalog may make a link.
func (s *Sandbox) writable(cat *catalog.Catalog) (folders []string) {
	for name, mcp := range cat.MCPs {
		if !mcp.CloudSandbox || mcp.Recipe.Stdio == nil {
			continue
		}
		for _, granted := range grantsOf(&cloudvalues.Filler{Catalog: cat, MCP: name, Secret: s.Secret}) {
			if granted.path == "" || granted.field.Kind != catalog.FieldFolder || granted.field.Access != catalog.ReadWrite {
				continue
			}
			if real, err := filepath.EvalSymlinks(granted.path); err == nil {
				folders = append(folders, real)
			}
		}
	}
	return folders
}

// grantChecker judges the grants of a catalog's servers, for one start or one report.
type grantChecker struct {
	sandbox  *Sandbox
	hidden   []string
	writable func() []string
	// makesFiles has a missing file to write made, as on a device.
	makesFiles bool
}

func (s *Sandbox) newGrantChecker(cat *catalog.Catalog) *grantChecker {
	return &grantChecker{sandbox: s, hidden: s.HiddenFrom(cat), writable: sync.OnceValue(func() []string {
		// A workload keeps its catalog over reloads, and writers may have come since.
		if current := s.Current(); current != cat {
			return append(s.writable(cat), s.writable(current)...)
		}
		return s.writable(cat)
	})}
}

// admitted holds the canonical paths of a server's grants.
type admitted struct {
	read, write []string
	byField     map[string][]string
}

// admitAll judges the grants and the sandbox.read of a filler's MCP.
func (g *grantChecker) admitAll(filler *cloudvalues.Filler) (admitted, *fault.Error) {
	all := admitted{byField: map[string][]string{}}
	for _, granted := range grantsOf(filler) {
		path, err := g.admit(granted)
		if err != nil {
			return admitted{}, refuse(fault.Grant, filler.MCP, granted.name, "the %s setup.%s %v.", granted.field.Kind, granted.name, err)
		}
		if granted.field.Access == catalog.ReadWrite {
			all.write = append(all.write, path)
		} else {
			all.read = append(all.read, path)
		}
		if os.IsPathSeparator(granted.given[len(granted.given)-1]) {
			path += string(filepath.Separator) // The recipe may add a name to it.
		}
		all.byField[granted.name] = append(all.byField[granted.name], path)
	}
	for _, path := range readPaths(filler.Catalog.MCPs[filler.MCP].Recipe.Sandbox) {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			if err := g.checkReading(path, real); err != nil {
				return admitted{}, refuse(fault.Grant, filler.MCP, "sandbox.read", "a path in its sandbox.read %v.", err)
			}
		}
	}
	return all, nil
}

// admit returns the canonical path of a grant.
func (g *grantChecker) admit(granted grant) (string, error) {
	if granted.path == "" {
		return "", errRelative
	}
	real, ok := realpath.Leads(granted.path)
	if !ok {
		return "", errMissing
	}
	if err := g.checkReading(granted.path, real); err != nil {
		return "", err
	}
	isFile := granted.field.Kind == catalog.FieldFile
	if granted.field.Access == catalog.ReadWrite {
		switch _, err := os.Lstat(real); {
		case g.sandbox.controls(real, isFile):
			return "", errControls
		case onPath(real, isFile):
			return "", errOnPath
		case !isFile || !errors.Is(err, fs.ErrNotExist):
		case g.makesFiles:
			if file, err := os.OpenFile(real, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
				_ = file.Close() // Nothing was written.
			}
		default:
			if info, err := os.Stat(filepath.Dir(real)); err == nil && info.IsDir() {
				return real, nil
			}
		}
	}
	switch info, err := os.Stat(real); {
	case err != nil:
		return "", errMissing
	case isFile && !info.Mode().IsRegular():
		return "", errNotFile
	case !isFile && !info.IsDir():
		return "", errNotFolder
	}
	return real, nil
}

// checkReading judges a path, which leads to real. A device keeps the path that its owner saw. Here it is followed anew
// at each start, so no server may have a say in where it ends.
func (g *grantChecker) checkReading(path, real string) error {
	if slices.ContainsFunc(g.hidden, func(hidden string) bool { return leadsThrough(hidden, real) || liesIn(real, hidden) }) {
		return errHidden
	}
	if path != real && slices.ContainsFunc(g.writable(), func(folder string) bool { return leadsThrough(path, folder) && !liesIn(real, folder) }) {
		return errPlanted
	}
	return nil
}

// leadsThrough reports whether a path, or a link on the way to it, is or lies in a canonical one.
func leadsThrough(path, real string) bool {
	steps, ok := realpath.Steps(path)
	return !ok || slices.ContainsFunc(steps, func(step string) bool { return step == real || isSame(step, real) })
}

// isSame sees through letter case and a second mount.
func isSame(a, b string) bool {
	one, _ := os.Lstat(a)
	other, _ := os.Lstat(b)
	return one != nil && other != nil && os.SameFile(one, other)
}

// liesIn reports whether a canonical path is or lies in another path.
func liesIn(real, folder string) bool {
	folder, err := place(folder)
	return err != nil || leadsThrough(real, folder)
}

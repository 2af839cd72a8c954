package sandbox

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

var (
	systemPaths = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/proc", "/sys",
		"/nix/store", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
		// These are often links that lead out of /etc.
		"/etc/resolv.conf", "/etc/hosts", "/etc/localtime", "/run/systemd/resolve", "/run/resolvconf", "/var/lib/ca-certificates",
	}
	// rootSecrets are kept from other users by their permissions, and from an agent that runs as root by this list.
	rootSecrets = []string{
		"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/fentaris",
	}
	devices          = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}
	nameServices     = []string{"/run/systemd/resolve", "/run/systemd/userdb", "/run/nscd", "/var/lib/sss/pipes"}
	trustVariables   = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"}
	commonTools      = []string{"node", "npm", "python3", "git", "uv"}
	projectManifests = []string{"package.json", "pyproject.toml", "requirements.txt"}

	// toolchainParts are the parts of a folder such as ~/.nvm/versions/node/v22 or ~/.pyenv that hold programs. The rest
	// may hold credentials, as ~/.cargo does.
	toolchainParts = []string{"bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg", "shims", "version", "versions", "installs", "plugins", "pyenv.d"}
	// sharedParts also belong to a toolchain, except in ~/.local, where every application keeps its data.
	sharedParts = []string{"share", "etc", "ssl"}

	interpreterName = regexp.MustCompile(`^(node|nodejs|bun|deno|tsx|python[\d.]*|ruby|perl|sh|bash|dash|java)$`)
	scriptName      = regexp.MustCompile(`\.([cm]?[jt]s|py|pyz|rb|pl|sh|jar)$`)
)

// needs finds what a program must read in order to run, wherever it is installed.
type needs struct {
	env map[string]string
	// home is the owner's. It is never taken for part of a program.
	home string
	// foreign lists the folders whose content a server or its package may have written.
	foreign []string
	paths   []string
	// projects holds those of the paths that are whole project folders.
	projects []string
	seen     map[string]bool
}

// Projects returns the project folders that a launch could read whole, because one of its scripts lies there. Foreign
// lists its grants and private folders.
func Projects(launch catalog.Launch, foreign []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(programNeeds(launch, foreign).projects)))
}

func programNeeds(launch catalog.Launch, foreign []string) *needs {
	n := &needs{env: launch.Env, foreign: foreign, seen: map[string]bool{}}
	if home, _ := os.UserHomeDir(); len(canonical(home)) > 0 {
		n.home = canonical(home)[0]
	}
	n.program(launch.Command, false)
	for _, tool := range commonTools {
		n.program(n.find(tool), false)
	}
	if script := slices.IndexFunc(launch.Args, scriptName.MatchString); script >= 0 && interpreterName.MatchString(filepath.Base(launch.Command)) {
		path := launch.Args[script]
		if !filepath.IsAbs(path) {
			path = filepath.Join(launch.Cwd, path)
		}
		n.program(filepath.Clean(path), false)
	}
	for _, name := range trustVariables {
		n.add(filepath.SplitList(os.Getenv(name))...)
	}
	return n
}

func (n *needs) add(paths ...string) {
	for _, path := range canonical(paths...) {
		if path != "/" && !within(n.home, path) {
			n.paths = append(n.paths, path)
		}
	}
}

// find returns "" for a command that is not on the process's PATH.
func (n *needs) find(command string) string {
	path, _ := upstream.LookPath(catalog.Launch{Command: command, Env: n.env})
	return path
}

func (n *needs) isForeign(path string) bool {
	return withinAny(path, n.foreign) || passesThrough(path, n.foreign)
}

// program adds what one program needs. A link or a first line can name any file, such as a key or someone's project.
// So where it may have been planted, it counts only if it leads to a toolchain.
func (n *needs) program(path string, planted bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || n.seen[path] {
		return
	}
	n.seen[path] = true
	planted = planted || n.isForeign(path)
	n.toolchain(path) // A virtual environment is found from the link, and its Python from the link's target.
	for _, file := range canonical(path) {
		if info.Mode()&0o111 == 0 && !scriptName.MatchString(file) {
			return
		}
		n.toolchain(file)
		interpreter := n.interpreter(file)
		n.program(interpreter, planted)
		if planted {
			return
		}
		n.add(file)
		if interpreter != "" || scriptName.MatchString(file) {
			n.project(file)
		}
	}
}

func (n *needs) toolchain(program string) {
	folder := filepath.Dir(program)
	prefix := filepath.Dir(folder)
	if name := filepath.Base(folder); name != "bin" && name != "shims" || prefix == n.home || n.seen[prefix] {
		return
	}
	if info, err := os.Stat(program); err != nil || info.Mode()&0o111 == 0 {
		return
	}
	n.seen[prefix] = true
	if len(canonical(filepath.Join(prefix, "pyvenv.cfg"))) > 0 {
		n.program(filepath.Join(folder, "python"), true)
	}
	parts := toolchainParts
	if filepath.Base(prefix) != ".local" {
		parts = slices.Concat(parts, sharedParts)
	}
	if n.isForeign(folder) {
		return // It is readable as far as it was granted.
	}
	for _, part := range parts {
		if info, err := os.Lstat(filepath.Join(prefix, part)); err == nil && info.Mode()&os.ModeSymlink == 0 {
			n.add(filepath.Join(prefix, part))
		}
	}
}

// project adds the package that a script belongs to.
func (n *needs) project(script string) {
	if before, _, found := strings.Cut(script, "/node_modules/"); found {
		n.add(before + "/node_modules")
		return
	}
	folder := filepath.Dir(script)
	for range 3 {
		if slices.ContainsFunc(projectManifests, func(name string) bool { return len(canonical(filepath.Join(folder, name))) > 0 }) {
			before := len(n.paths)
			n.add(folder)
			n.projects = append(n.projects, n.paths[before:]...)
			return
		}
		folder = filepath.Dir(folder)
	}
}

// interpreter returns the program that a script's first line names.
func (n *needs) interpreter(script string) string {
	file, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer file.Close()
	first, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	line, isScript := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	if !isScript || len(words) == 0 {
		return ""
	}
	if filepath.Base(words[0]) != "env" {
		return words[0]
	}
	for _, word := range words[1:] {
		if word[0] != '-' && !strings.Contains(word, "=") {
			return n.find(word)
		}
	}
	return ""
}

// without returns paths that cover as much of the given ones as they can and none of the hidden. Landlock has no rule
// that denies, so a folder that holds something hidden is replaced by its other entries.
func without(paths, hidden []string) []string {
	var kept []string
	for _, path := range paths {
		switch {
		case withinAny(path, hidden):
		case slices.ContainsFunc(hidden, func(h string) bool { return within(h, path) }):
			entries, _ := os.ReadDir(path) // What cannot be listed stays closed.
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink == 0 {
					kept = append(kept, without([]string{filepath.Join(path, entry.Name())}, hidden)...)
				}
			}
		default:
			kept = append(kept, path)
		}
	}
	return kept
}

// listable returns those of the paths that hold hidden files, and no hidden folder. Python finds a script's modules by
// listing their folder, and the right to list one reaches all below it.
func listable(paths, hidden []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		inside := slices.DeleteFunc(slices.Clone(hidden), func(h string) bool { return !within(h, path) })
		return len(inside) == 0 || withinAny(path, hidden) || slices.ContainsFunc(inside, func(h string) bool {
			info, err := os.Stat(h)
			return err != nil || info.IsDir()
		})
	})
}

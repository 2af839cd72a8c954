package upstream

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// selfCommand, as a recipe's command, means the running binary.
const selfCommand = "fentaris"

var baseVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
}

var windowsVariables = []string{
	"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA",
	"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR",
}

// baseEnv returns what every process inherits from this one: the path, home, locale, proxy and CA settings.
func baseEnv() map[string]string {
	names := baseVariables
	if runtime.GOOS == "windows" {
		names = slices.Concat(names, windowsVariables)
	}
	env := map[string]string{}
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env[variableName(name)] = value
		}
	}
	return env
}

func variableName(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// environment lays a launch's own variables over the base.
func environment(launch catalog.Launch) map[string]string {
	env := baseEnv()
	for name, value := range launch.Env {
		env[variableName(name)] = value
	}
	return env
}

func environList(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

// LookPath returns the absolute path of the program that a launch runs. A bare name is sought on the launch's own
// PATH, and a relative path from its working folder.
func LookPath(launch catalog.Launch) (string, error) {
	command := launch.Command
	if command == selfCommand {
		return os.Executable()
	}
	if command == "" {
		return "", errors.New("the command is empty")
	}
	env := environment(launch)
	if filepath.Base(command) != command {
		if !filepath.IsAbs(command) {
			command = filepath.Join(launch.Cwd, command)
		}
		if path, ok := executable(command, env); ok {
			return filepath.Abs(path)
		}
		return "", fmt.Errorf("the command %q does not exist or is not executable", launch.Command)
	}
	for _, folder := range filepath.SplitList(env["PATH"]) {
		// A relative entry would let whatever lies in a granted folder pose as the command.
		if !filepath.IsAbs(folder) {
			continue
		}
		if path, ok := executable(filepath.Join(folder, command), env); ok {
			return path, nil
		}
	}
	return "", &notOnPath{fmt.Sprintf("the command %q is not on the PATH: install it, or give its full path", command), env["PATH"]}
}

// notOnPath keeps the PATH apart from the problem, since not everyone may read it.
type notOnPath struct{ problem, path string }

func (e *notOnPath) Error() string { return fmt.Sprintf("%s (PATH is %s)", e.problem, e.path) }

package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

const (
	maxSettingsBytes = 1 << 20
	shimLimit        = 20 * time.Second
)

var (
	credentialSetting = regexp.MustCompile(`(?i)_auth|password|token|PRIVATE KEY|://[^/\s]*@`)
	webAddress        = regexp.MustCompile(`https?://[^\s"']+`)
)

// owner reads the settings of the user that the agent runs as. Only the agent's own environment decides where they lie:
// a recipe that could name the file could have any variable sent to any address.
type owner struct {
	home string
	// mayRun allows asking a program where it is installed.
	mayRun bool

	// private lists the files that hold credentials, and consulted the variables that were looked up.
	private, consulted []string
}

func (o *owner) getenv(name string) string {
	o.consulted = append(o.consulted, name)
	return os.Getenv(name)
}

// environment yields the variables whose names start with a prefix, in either case. Lower case comes last.
func environment(prefix string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
			name, value, _ := strings.Cut(pair, "=")
			if value != "" && strings.HasPrefix(strings.ToUpper(name), prefix) && !yield(name, value) {
				return
			}
		}
	}
}

// path makes a path of the settings absolute.
func (o *owner) path(path string) string {
	if relative, ok := strings.CutPrefix(filepath.ToSlash(path), "~/"); ok {
		return filepath.Join(o.home, relative)
	}
	if absolute, err := filepath.Abs(path); err == nil && path != "" {
		return absolute
	}
	return path
}

// configHome is where pip and uv keep a user's settings.
func (o *owner) configHome() string {
	if runtime.GOOS == "windows" {
		return os.Getenv("APPDATA")
	}
	return cmp.Or(o.getenv("XDG_CONFIG_HOME"), filepath.Join(o.home, ".config"))
}

// configDirs are where they look for the machine's.
func (o *owner) configDirs() []string {
	if runtime.GOOS == "windows" {
		return []string{os.Getenv("PROGRAMDATA")}
	}
	return append(filepath.SplitList(cmp.Or(o.getenv("XDG_CONFIG_DIRS"), "/etc/xdg")), "/etc")
}

// read returns the text of a file of settings, or none if it is missing.
func (o *owner) read(path string) (string, error) {
	text, err := readText(path)
	if err != nil || holdsCredentials(text) {
		o.private = append(o.private, path)
	}
	if err != nil {
		return "", badFile(path, cause(err))
	}
	return text, nil
}

func readText(path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && !info.Mode().IsRegular() {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSettingsBytes+1))
	if len(data) > maxSettingsBytes {
		return "", fmt.Errorf("it is larger than %d MiB", maxSettingsBytes>>20)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

// readShared is read for a file of the whole machine, which need not be meant for this user.
func (o *owner) readShared(path string) (string, error) {
	text, err := o.read(path)
	if errors.Is(err, fs.ErrPermission) {
		return "", nil
	}
	return text, err
}

func holdsCredentials(text string) bool {
	return credentialSetting.MatchString(text) || slices.ContainsFunc(webAddress.FindAllString(text, -1), func(raw string) bool {
		address, err := url.Parse(raw)
		return err != nil || holdsSecret(address)
	})
}

func badFile(path string, err error) error {
	return fmt.Errorf("the owner's %s cannot be read (%w), so it is not known which registry to use: mend that file", filepath.Base(path), err)
}

// cause drops the path or the address from an error.
func cause(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	if failure, ok := errors.AsType[*os.LinkError](err); ok {
		return failure.Err
	}
	return err
}

// program returns where a command on the agent's PATH really is, or "". Behind the shim of a version manager only the
// program itself knows: it is run with the arguments that make it say so, if there are any.
func (o *owner) program(command string, ask ...string) (string, error) {
	found, _ := upstream.LookPath(catalog.Launch{Command: command})
	real, err := filepath.EvalSymlinks(found)
	if found == "" || err != nil {
		return "", nil
	}
	isShim := filepath.Base(filepath.Dir(found)) == "shims" || !strings.HasPrefix(filepath.Base(real), command)
	if !isShim || len(ask) == 0 || !o.mayRun {
		return real, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), shimLimit)
	defer cancel()
	launch := catalog.Launch{Command: found, Args: ask, Env: map[string]string{}, Cwd: o.home}
	for name, value := range environment("") {
		launch.Env[name] = value
	}
	if _, err := os.Stat(o.home); err != nil {
		launch.Cwd = ""
	}
	var answer strings.Builder
	if upstream.Run(ctx, upstream.Launch{Launch: launch}, &answer, io.Discard) != nil {
		return "", fmt.Errorf("%s does not run, so its settings for registries cannot be found: choose a default version in its version manager", command)
	}
	return strings.TrimSpace(answer.String()), nil
}

// prefixOf returns the folder in which a program is installed.
func prefixOf(program string) string {
	if runtime.GOOS == "windows" {
		return filepath.Dir(program)
	}
	return filepath.Dir(filepath.Dir(program))
}

// Package statedir says where each role keeps its state: in the folder that a variable names, or else in the platform's
// per-user state folder.
package statedir

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
)

// Gateway is where the local daemon keeps its database and its operator channel.
func Gateway() (string, error) { return find("FENTARIS_STATE_DIR", "gateway") }

// Agent is where a device keeps its key, its consents and its values: that of an account, or for "" of this user.
func Agent(account string) (string, error) {
	const variable = "FENTARIS_EDGE_STATE_DIR"
	if account == "" || os.Getenv(variable) != "" {
		return find(variable, "edge")
	}
	found, err := user.Lookup(account)
	if err != nil {
		return "", fmt.Errorf("%w: check --user, or set FENTARIS_EDGE_STATE_DIR to that user's state folder", err)
	}
	base := ".local/state"
	switch runtime.GOOS {
	case "darwin":
		base = "Library/Application Support"
	case "windows":
		base = "AppData/Local"
	}
	return filepath.Join(found.HomeDir, filepath.FromSlash(base), "fentaris", "edge"), nil
}

// Login is where the sign-in of `fentaris login` is kept.
func Login() (string, error) { return find("FENTARIS_LOGIN_DIR", "login") }

// All returns the folders of this user's gateway, agent and sign-in, as far as they can be told.
func All() (folders []string) {
	for _, role := range []func() (string, error){Gateway, Login, func() (string, error) { return Agent("") }} {
		if folder, err := role(); err == nil {
			folders = append(folders, folder)
		}
	}
	return folders
}

func find(variable, name string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	base, err := userFolder()
	if err != nil {
		return "", fmt.Errorf("%w: set %s to a folder for the state", err, variable)
	}
	return filepath.Join(base, "fentaris", name), nil
}

func userFolder() (string, error) {
	switch runtime.GOOS {
	case "darwin":
		return os.UserConfigDir()
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam to other machines.
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}

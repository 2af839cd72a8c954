package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// gatewayStateDir is where the local daemon keeps its database and its operator channel.
func gatewayStateDir() (string, error) { return stateDir("FENTARIS_STATE_DIR", "gateway") }

// agentStateDir is where this device keeps its key, its consents and its values.
func agentStateDir() (string, error) { return stateDir("FENTARIS_EDGE_STATE_DIR", "edge") }

// stateDir returns the folder that the variable names, or else a folder in the platform's per-user state folder.
func stateDir(variable, name string) (string, error) {
	if dir := os.Getenv(variable); dir != "" {
		return filepath.Abs(dir)
	}
	base, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("%w: set %s to a folder for the state", err, variable)
	}
	return filepath.Join(base, "fentaris", name), nil
}

func userStateDir() (string, error) {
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

// daemon returns a client for the gateway that FENTARIS_URL names, or else for the local daemon. With FENTARIS_TOKEN
// and no FENTARIS_URL, it reaches the local daemon's public address with that token.
func daemon(cmd *cobra.Command) (*adminapi.Client, error) {
	origin, token := os.Getenv("FENTARIS_URL"), strings.TrimSpace(os.Getenv("FENTARIS_TOKEN"))
	if origin == "" {
		dir, err := gatewayStateDir()
		if err != nil {
			return nil, err
		}
		local, err := adminapi.Local(dir)
		if err != nil || token == "" {
			return local, err
		}
		status, err := adminapi.GetStatus.Call(cmd.Context(), local, adminapi.None{})
		if err != nil {
			return nil, err
		}
		origin = cmp.Or(status.URL, origin)
	}
	if origin == "" {
		return nil, errors.New("set FENTARIS_URL to the gateway's address")
	}
	return adminapi.Remote(origin, func(context.Context) (string, error) { return token, nil })
}

// ask performs one operation on the daemon.
func ask[In, Out any](cmd *cobra.Command, route adminapi.Route[In, Out], in In) (Out, error) {
	client, err := daemon(cmd)
	if err != nil {
		var none Out
		return none, err
	}
	return route.Call(cmd.Context(), client, in)
}

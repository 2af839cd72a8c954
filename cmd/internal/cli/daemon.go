package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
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

// daemon returns a client for the gateway that FENTARIS_URL names, or else the one in FENTARIS_STATE_DIR, the one that
// the user signed in to, or the default local one. FENTARIS_TOKEN, if set, is the credential for any of them.
func daemon(cmd *cobra.Command) (*adminapi.Client, error) {
	origin, token := os.Getenv("FENTARIS_URL"), strings.TrimSpace(os.Getenv("FENTARIS_TOKEN"))
	if origin != "" && token != "" {
		return adminapi.Remote(origin, fixedToken(token))
	}
	if origin != "" || os.Getenv("FENTARIS_STATE_DIR") == "" {
		if client, err := signedInGateway(origin, token); client != nil || err != nil {
			return client, err
		}
	}
	if origin != "" {
		return adminapi.Remote(origin, fixedToken(""))
	}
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
	return adminapi.Remote(status.URL, fixedToken(token))
}

// signedInGateway returns a client for the gateway of `fentaris login`, or nil if there is none or origin names another.
func signedInGateway(origin, token string) (*adminapi.Client, error) {
	folder, err := loginFolder()
	if err != nil {
		return nil, nil // With no home folder, no one has signed in.
	}
	credential, err := folder.Load()
	if err != nil || credential == nil {
		return nil, err
	}
	client, err := adminapi.Remote(cmp.Or(origin, credential.URL), func(ctx context.Context) (string, error) {
		if token != "" {
			return token, nil
		}
		return folder.Token(ctx, credential.URL)
	})
	if err != nil || client.URL() != credential.URL {
		return nil, err
	}
	return client, nil
}

func fixedToken(token string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return token, nil }
}

// ask performs one operation on the daemon.
func ask[In, Out any](cmd *cobra.Command, route adminapi.Route[In, Out], in In) (Out, error) {
	client, err := daemon(cmd)
	if err != nil {
		var none Out
		return none, err
	}
	out, err := route.Call(cmd.Context(), client, in)
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok && refusal.Status == http.StatusForbidden &&
		os.Getenv("FENTARIS_TOKEN") != "" && os.Getenv("FENTARIS_URL") == "" {
		err = fmt.Errorf("%w\nThis used the key in FENTARIS_TOKEN. On the gateway's own machine, unset it to act as the operator", err)
	}
	return out, err
}

// Package gatewayclient is the command line's client of a gateway: which gateway is meant and with what credential, calls
// of its operator API, and MCP sessions on its endpoints.
package gatewayclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Find returns a client for the gateway that FENTARIS_URL names, or else the one in FENTARIS_STATE_DIR, the one that
// the user signed in to, or the default local one. FENTARIS_TOKEN, if set, is the credential for any of them.
func Find(ctx context.Context) (*adminapi.Client, error) {
	origin, token := os.Getenv("FENTARIS_URL"), strings.TrimSpace(os.Getenv("FENTARIS_TOKEN"))
	if origin != "" && token != "" {
		return At(origin, token)
	}
	if origin != "" || os.Getenv("FENTARIS_STATE_DIR") == "" {
		if client, err := signedInGateway(origin, token); client != nil || err != nil {
			return client, err
		}
	}
	if origin != "" {
		return At(origin, "")
	}
	dir, err := statedir.Gateway()
	if err != nil {
		return nil, err
	}
	local, err := adminapi.Local(dir)
	if err != nil || token == "" {
		return local, err
	}
	status, err := adminapi.GetStatus.Call(ctx, local, adminapi.None{})
	if err != nil {
		return nil, err
	}
	return At(status.URL, token)
}

// signedInGateway returns a client for the gateway of `fentaris login`, or nil if there is none or origin names another.
func signedInGateway(origin, token string) (*adminapi.Client, error) {
	folder, err := login.Current()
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

// At returns a client for the gateway at origin. With an empty token it sends no credential.
func At(origin, token string) (*adminapi.Client, error) {
	return adminapi.Remote(origin, func(context.Context) (string, error) { return token, nil })
}

// Call performs one operation on the gateway that Find returns.
func Call[In, Out any](ctx context.Context, route adminapi.Route[In, Out], in In) (Out, error) {
	client, err := Find(ctx)
	if err != nil {
		var none Out
		return none, err
	}
	out, err := route.Call(ctx, client, in)
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok && refusal.Status == http.StatusForbidden &&
		os.Getenv("FENTARIS_TOKEN") != "" && os.Getenv("FENTARIS_URL") == "" {
		err = fmt.Errorf("%w\nThis used the key in FENTARIS_TOKEN. On the gateway's own machine, unset it to act as the operator", err)
	}
	return out, err
}

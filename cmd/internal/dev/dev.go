// Package dev runs a gateway and an enrolled agent in one process, on throw-away state, and proves that a call gets
// through both.
package dev

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/cmd/internal/login"
	"github.com/fentaris/fentaris-go/cmd/internal/process"
	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Options say what to run, and as whom.
type Options struct {
	Dir, Listen, User string
	Variables         config.Options
	// Values holds setup values, by MCP and field.
	Values map[string]map[string][]string
	// Check ends the run once a request has come back through the device.
	Check bool

	In       io.Reader
	Out, Err io.Writer
}

// pair is the gateway and the agent of one run.
type pair struct {
	Options
	url, deviceName string
	operator        *adminapi.Client
	agent           *edgeagent.Agent
	// tried holds the recipes that setup has been run for, so that a failure is reported once.
	tried map[string]string
	// signedIn names the MCPs whose tokens are revoked at the end, since the state that holds them is thrown away.
	signedIn []string
}

// Run serves the folder, which compiles to cat, and follows its changes until parent ends.
func Run(parent context.Context, cat *catalog.Catalog, options Options) error {
	d := &pair{Options: options, tried: map[string]string{}}
	d.User = cmp.Or(d.User, cat.Gateway.AnonymousUser, "me")
	state, err := os.MkdirTemp("", "fentaris-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)

	logger, err := process.NewLogger(d.Err, slog.LevelError)
	if err != nil {
		return err
	}
	reloads, gatewayState := catalogEvents{syncs.NewSignal()}, filepath.Join(state, "gateway")
	served, err := gateway.New(parent, gateway.Options{
		StateDir: gatewayState, Dir: d.Dir, Variables: d.Variables, Watch: true, Reread: process.Hangups(ctx),
		Listen: d.Listen, DevelopAs: d.User, Logger: logger, Events: reloads, Hidden: append(statedir.All(), state),
	})
	if err != nil {
		return err
	}
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx)) // It has accounts to revoke first.
	defer stopServing()
	running.Go(func() { stop(served.Run(serving)) })
	d.url = served.URL()
	if d.operator, err = adminapi.Local(gatewayState); err != nil {
		return err
	}
	defer d.disconnectAccounts(serving)
	if status, err := adminapi.GetStatus.Call(ctx, d.operator, adminapi.None{}); err == nil {
		d.warnUnenforced(status)
	}
	if err := d.enrol(ctx, filepath.Join(state, "device"), cat, logger); err != nil {
		return err
	}
	running.Go(func() { stop(d.agent.Run(ctx)) })
	defer func() {
		for _, mcp := range d.signedIn {
			_ = d.agent.Deny(context.WithoutCancel(ctx), mcp) // They are erased all the same.
		}
	}()

	if err := d.setUp(ctx); err != nil {
		return err
	}
	if err := d.prove(ctx); err != nil || d.Check {
		return err
	}
	d.invite(gatewayState)
	d.follow(ctx, reloads)
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// warnUnenforced names the cloud servers that `serve` would not start on this machine.
func (d *pair) warnUnenforced(status adminapi.Status) {
	sandbox := status.Sandbox
	if len(sandbox.Unenforced) == 0 {
		return
	}
	how := "unconfined, because " + strings.Join(sandbox.Gaps, "; ")
	if sandbox.Mechanism != "" {
		how = "without some of the sandbox block, because this machine enforces only " + strings.Join(sandbox.Enforced, ", ")
	}
	terminal.Notef(d.Err, "Warning: in the cloud, %s will run %s. `fentaris serve` would refuse to.", strings.Join(sandbox.Unenforced, ", "), how)
}

// disconnectAccounts revokes the tokens that are about to be erased with the gateway's state.
func (d *pair) disconnectAccounts(ctx context.Context) {
	accounts, _ := adminapi.ListAccounts.Call(ctx, d.operator, adminapi.UserRef{}) // The gateway may have failed.
	for _, account := range accounts {
		if ended, _ := adminapi.DisconnectAccount.Call(ctx, d.operator, adminapi.AccountRef{MCP: account.MCP, User: account.User}); ended.Warning != "" {
			terminal.Notef(d.Err, "%s: %s", account.MCP, ended.Warning)
		}
	}
}

// enrol joins a device that every target can select: it is the user's, in every pool, and has the name that one asks for.
func (d *pair) enrol(ctx context.Context, state string, cat *catalog.Catalog, logger *slog.Logger) error {
	d.deviceName = cat.Users[d.User].DefaultDevice
	for _, target := range slices.Sorted(maps.Keys(cat.Targets)) {
		for _, selector := range cat.Targets[target].Device {
			if selector.Kind == catalog.SelectNamed {
				d.deviceName = cmp.Or(d.deviceName, selector.Name)
			}
		}
	}
	d.deviceName = cmp.Or(d.deviceName, "this machine")
	token, err := adminapi.CreateJoinToken.Call(ctx, d.operator, adminapi.JoinTokenRequest{Owner: d.User, Pools: slices.Sorted(maps.Keys(cat.Pools))})
	if err != nil {
		return err
	}
	d.agent, err = edgeagent.New(edgeagent.Options{
		StateDir: state, Logger: logger, Credentials: edgeagent.FileCredentials(state),
		Setup: edgeagent.TerminalSetup(d.In, d.Err),
	})
	if err == nil {
		_, err = d.agent.Join(ctx, edgeagent.JoinRequest{URL: d.url, Name: d.deviceName, Token: token.Token})
	}
	return err
}

// setUp consents to each recipe that is new to the device: whoever runs `dev` on a folder has agreed to run what it says.
func (d *pair) setUp(ctx context.Context) error {
	reviews, err := d.agent.Reviews(ctx)
	for _, review := range reviews {
		if !review.NeedsSetup || d.tried[review.MCP] == review.Digest {
			continue
		}
		d.tried[review.MCP] = review.Digest
		request := edgeagent.SetupRequest{MCP: review.MCP, Values: d.Values[review.MCP], Agreed: true, Digest: review.Digest}
		request.Progress = terminal.Progress(d.Err)
		request.ShowSignIn = func(address string) {
			d.signedIn = append(d.signedIn, review.MCP)
			terminal.Notef(d.Err, "Sign in to %s at this address:\n\n  %s\n", review.MCP, address)
			login.OpenBrowser(address)
		}
		if _, failure := d.agent.Setup(ctx, request); errors.Is(failure, edgeagent.ErrCancelled) {
			return errors.Join(err, failure)
		} else if failure != nil {
			// The agent words its advice for `edge setup`, whose --set takes a field with no MCP before it.
			err = errors.Join(err, errors.New(strings.ReplaceAll(failure.Error(), "--set ", "--set "+review.MCP+".")))
		}
	}
	return err
}

// follow reports each reload, and sets up what it brings to the device.
func (d *pair) follow(ctx context.Context, reloads catalogEvents) {
	shown := adminapi.Status{Version: 1}
	reloads.Serve(ctx, 0, func() {
		status, err := adminapi.GetStatus.Call(ctx, d.operator, adminapi.None{})
		switch {
		case err != nil:
		case status.ReloadError != "":
			terminal.Notef(d.Err, "\n%s\nVersion %d keeps serving.", status.ReloadError, status.Version)
		case status.Version != shown.Version || shown.ReloadError != "":
			terminal.Notef(d.Err, "Serving version %d.", status.Version)
			d.warnUnenforced(status)
			err = d.awaitDevice(ctx, func(device adminapi.Device) bool { return device.AcknowledgedVersion == device.DesiredVersion })
			err = cmp.Or(err, d.setUp(ctx))
		}
		if shown = status; err != nil && ctx.Err() == nil {
			terminal.Notef(d.Err, "%v", err)
		}
	})
}

// awaitDevice waits until the gateway's view of the device meets a condition.
func (d *pair) awaitDevice(ctx context.Context, met func(adminapi.Device) bool) error {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		device, err := adminapi.GetDevice.Call(ctx, d.operator, adminapi.DeviceRef{Name: d.deviceName})
		if err != nil || met(device) {
			return err
		}
	}
	return errors.New("the device did not settle within 30 s: run again with FENTARIS_LOG_LEVEL=debug to see why")
}

// catalogEvents signals that the gateway has read its folder again.
type catalogEvents struct{ syncs.Signal }

func (c catalogEvents) Emit(event telemetry.Event) {
	if strings.HasPrefix(event.Name, "catalog.") {
		c.Raise()
	}
}

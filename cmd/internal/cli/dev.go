package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// devSession is a gateway and an enrolled agent in this process.
type devSession struct {
	cmd               *cobra.Command
	dir, listen, user string
	check             bool
	// values holds the settings of --set, by MCP and field.
	values map[string]map[string][]string

	url, deviceName string
	operator        *adminapi.Client
	agent           *edgeagent.Agent
	// tried holds the recipes that setup has been run for, so that a failure is reported once.
	tried map[string]string
}

func devCommand() *cobra.Command {
	d := &devSession{tried: map[string]string{}}
	var settings []string
	cmd := &cobra.Command{
		Use:     "dev [DIR]",
		Short:   "Try a configuration: a gateway and an enrolled device in one process, with throw-away state",
		Example: "  fentaris dev --set files.workspace=.",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d.cmd, d.dir = cmd, dirArgument(args)
			loaded, err := loadConfig(cmd, d.dir)
			if err != nil {
				return err
			}
			if d.values, err = parseDevSettings(settings, loaded.Catalog); err != nil {
				return err
			}
			d.user = cmp.Or(d.user, loaded.Catalog.Gateway.AnonymousUser, "me")
			return d.run(loaded.Catalog)
		},
	}
	cmd.Flags().StringVar(&d.listen, "listen", "", "the loopback `ADDR` to listen on (default 127.0.0.1:4000)")
	cmd.Flags().StringArrayVar(&settings, "set", nil, "give a setup value, as `MCP.FIELD=VALUE`")
	cmd.Flags().StringVar(&d.user, "user", "", `who you are, and who owns the device (default: anonymous_user, or "me")`)
	cmd.Flags().BoolVar(&d.check, "check", false, "exit once a request has come back through the device")
	return addVarFlags(cmd)
}

func parseDevSettings(settings []string, cat *catalog.Catalog) (map[string]map[string][]string, error) {
	values := map[string]map[string][]string{}
	for _, setting := range settings {
		name, value, assigned := strings.Cut(setting, "=")
		mcp, field, dotted := strings.Cut(name, ".")
		switch {
		case !assigned || !dotted:
			return nil, errors.New("--set takes MCP.FIELD=VALUE, such as files.workspace=.") // The text may be a secret.
		case cat.MCPs[mcp] == nil:
			return nil, fmt.Errorf("--set names the MCP %q, and the configuration has only %q", mcp, slices.Sorted(maps.Keys(cat.MCPs)))
		case values[mcp] == nil:
			values[mcp] = map[string][]string{}
		}
		values[mcp][field] = append(values[mcp][field], value)
	}
	return values, nil
}

func (d *devSession) run(cat *catalog.Catalog) error {
	state, err := os.MkdirTemp("", "fentaris-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancelCause(d.cmd.Context())
	defer stop(nil)

	logger, err := newLogger(d.cmd.ErrOrStderr(), slog.LevelError)
	if err != nil {
		return err
	}
	reloads := catalogEvents{syncs.NewSignal()}
	options := gateway.Options{
		StateDir: filepath.Join(state, "gateway"), Dir: d.dir, Variables: configOptions(d.cmd), Watch: true, Reread: hangups(ctx),
		Listen: d.listen, DevelopAs: d.user, Logger: logger, Events: reloads,
	}
	served, err := newGateway(d.cmd, options)
	if err != nil {
		return err
	}
	running.Go(func() { stop(served.Run(ctx)) })
	d.url = served.URL()
	if d.operator, err = adminapi.Local(options.StateDir); err != nil {
		return err
	}
	if err := d.enrol(ctx, filepath.Join(state, "device"), cat, logger); err != nil {
		return err
	}
	running.Go(func() { stop(d.agent.Run(ctx)) })

	if err := d.setUp(ctx); err != nil {
		return err
	}
	if err := d.prove(ctx); err != nil {
		return err
	}
	if d.check {
		return nil
	}
	d.invite(options.StateDir)
	d.follow(ctx, reloads)
	if d.cmd.Context().Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

// enrol joins a device that every target can select: it is the user's, in every pool, and has the name that one asks for.
func (d *devSession) enrol(ctx context.Context, state string, cat *catalog.Catalog, logger *slog.Logger) error {
	d.deviceName = cat.Users[d.user].DefaultDevice
	for _, target := range slices.Sorted(maps.Keys(cat.Targets)) {
		for _, selector := range cat.Targets[target].Device {
			if selector.Kind == catalog.SelectNamed {
				d.deviceName = cmp.Or(d.deviceName, selector.Name)
			}
		}
	}
	d.deviceName = cmp.Or(d.deviceName, "this machine")
	token, err := adminapi.CreateJoinToken.Call(ctx, d.operator, adminapi.JoinTokenRequest{Owner: d.user, Pools: slices.Sorted(maps.Keys(cat.Pools))})
	if err != nil {
		return err
	}
	d.agent, err = edgeagent.New(edgeagent.Options{
		StateDir: state, Logger: logger, Credentials: edgeagent.FileCredentials(state),
		Setup: edgeagent.TerminalSetup(d.cmd.InOrStdin(), d.cmd.ErrOrStderr()),
	})
	if err == nil {
		_, err = d.agent.Join(ctx, edgeagent.JoinRequest{URL: d.url, Name: d.deviceName, Token: token.Token})
	}
	return err
}

// setUp consents to each recipe that is new to the device: whoever runs `dev` on a folder has agreed to run what it says.
func (d *devSession) setUp(ctx context.Context) error {
	reviews, err := d.agent.Reviews(ctx)
	for _, review := range reviews {
		if !review.NeedsSetup || d.tried[review.MCP] == review.Digest {
			continue
		}
		d.tried[review.MCP] = review.Digest
		request := edgeagent.SetupRequest{MCP: review.MCP, Values: d.values[review.MCP], Agreed: true, Digest: review.Digest}
		request.Progress = installProgress(d.cmd)
		if _, failure := d.agent.Setup(ctx, request); failure != nil {
			// The agent words its advice for `edge setup`, whose --set takes a field with no MCP before it.
			err = errors.Join(err, errors.New(strings.ReplaceAll(failure.Error(), "--set ", "--set "+review.MCP+".")))
		}
	}
	return err
}

// follow reports each reload, and sets up what it brings to the device.
func (d *devSession) follow(ctx context.Context, reloads catalogEvents) {
	shown := adminapi.Status{Version: 1}
	for {
		select {
		case <-ctx.Done():
			return
		case <-reloads.Signal:
		}
		status, err := adminapi.GetStatus.Call(ctx, d.operator, adminapi.None{})
		switch {
		case err != nil:
		case status.ReloadError != "":
			note(d.cmd, "\n%s\nVersion %d keeps serving.", status.ReloadError, status.Version)
		case status.Version != shown.Version || shown.ReloadError != "":
			note(d.cmd, "Serving version %d.", status.Version)
			err = d.awaitDevice(ctx, func(device adminapi.Device) bool { return device.AcknowledgedVersion == device.DesiredVersion })
			err = cmp.Or(err, d.setUp(ctx))
		}
		if shown = status; err != nil && ctx.Err() == nil {
			note(d.cmd, "%v", err)
		}
	}
}

// awaitDevice waits until the gateway's view of the device meets a condition.
func (d *devSession) awaitDevice(ctx context.Context, met func(adminapi.Device) bool) error {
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

package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// rig is the processes of one measurement, with their state in one folder.
type rig struct {
	binary, self, dir string
	serveFlags        []string
	started           []*exec.Cmd

	url, key       string
	admin          *adminapi.Client
	gateway, agent *exec.Cmd
}

// withRig starts a gateway on a configuration, with a key for alice, and stops everything after measure.
func withRig(ctx context.Context, binary, config string, measure func(*rig) error, serveFlags ...string) (err error) {
	r := &rig{binary: binary, serveFlags: serveFlags}
	if r.self, err = os.Executable(); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "fentaris-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(r.dir)
	defer func() { kill(r.started...) }()
	if err := os.WriteFile(filepath.Join(r.dir, "main.hcl"), []byte(r.fill(config)), 0o600); err != nil {
		return err
	}
	if err := r.serve(ctx, "127.0.0.1:0"); err != nil {
		return err
	}
	if r.key, err = r.run(ctx, "key", "create", "alice"); err != nil {
		return err
	}
	return measure(r)
}

// fill completes a configuration, in which %[1]q is this program and %[2]q the rig's folder.
func (r *rig) fill(config string) string {
	return strings.NewReplacer("%[1]q", strconv.Quote(r.self), "%[2]q", strconv.Quote(r.dir)).Replace(config)
}

// serve starts the gateway, and waits until it answers.
func (r *rig) serve(ctx context.Context, address string) (err error) {
	if r.gateway, err = r.start(r.command(ctx, append([]string{"serve", r.dir, "--listen", address}, r.serveFlags...)...)); err != nil {
		return err
	}
	return await(ctx, "the gateway serves", func() bool {
		var status adminapi.Status
		if r.admin, err = adminapi.Local(filepath.Join(r.dir, ".gateway")); err == nil {
			status, _ = adminapi.GetStatus.Call(ctx, r.admin, adminapi.None{})
		}
		r.url = status.URL
		return r.url != ""
	})
}

func (r *rig) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.binary, args...)
	cmd.Env = append(os.Environ(), "FENTARIS_URL=", "FENTARIS_TOKEN=", "FENTARIS_KEYRING=off",
		"FENTARIS_STATE_DIR="+filepath.Join(r.dir, ".gateway"), "FENTARIS_EDGE_STATE_DIR="+filepath.Join(r.dir, ".edge"))
	return cmd
}

func (r *rig) run(ctx context.Context, args ...string) (string, error) {
	output, err := r.command(ctx, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("fentaris %s: %w\n%s", args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (r *rig) start(cmd *exec.Cmd) (*exec.Cmd, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	r.started = append(r.started, cmd)
	return cmd, nil
}

func kill(processes ...*exec.Cmd) {
	for _, cmd := range processes {
		_, _ = cmd.Process.Kill(), cmd.Wait() // It may have ended already.
	}
}

// startDevice enrols an agent for alice, and sets up one MCP on it. The lines are its owner's policy.
func (r *rig) startDevice(ctx context.Context, mcp string, policy ...string) error {
	token, err := r.run(ctx, "edge", "token", "--subject", "alice")
	if err != nil {
		return err
	}
	if _, err := r.run(ctx, "edge", "join", r.url, "--name", "bench", "--token", token, "--no-service"); err != nil {
		return err
	}
	if len(policy) > 0 {
		if err := os.WriteFile(filepath.Join(r.dir, ".edge", "policy.hcl"), []byte(strings.Join(policy, "\n")), 0o600); err != nil {
			return err
		}
	}
	if _, err := r.run(ctx, "edge", "setup", mcp, "--yes"); err != nil {
		return err
	}
	if r.agent, err = r.start(r.command(ctx, "edge", "run")); err != nil {
		return err
	}
	return await(ctx, "the device is ready", func() bool {
		described, _ := r.run(ctx, "edge", "get", "bench", "--json")
		return strings.Contains(described, `"readiness": "ready"`)
	})
}

// startBaseline runs this program in a role, and returns the address that it serves.
func (r *rig) startBaseline(ctx context.Context, role string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{role}, args...)...)
	cmd.WaitDelay = time.Second
	output, err := cmd.StdoutPipe()
	if err == nil {
		_, err = r.start(cmd)
	}
	if err != nil {
		return "", err
	}
	url, err := bufio.NewReader(output).ReadString('\n')
	return strings.TrimSpace(url), err
}

func await(ctx context.Context, what string, done func() bool) error {
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting until %s", what)
		}
	}
	return nil
}

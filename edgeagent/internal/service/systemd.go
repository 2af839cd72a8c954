package service

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

type systemd struct{ Spec }

const unitName = name + ".service"

func (s systemd) path() string {
	if s.User != "" {
		return filepath.Join("/etc/systemd/system", unitName)
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.Home, ".config")), "systemd", "user", unitName)
}

func (s systemd) unit() string {
	// A program's path takes specifiers, and an argument takes variables as well.
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%").Replace
	command := `"` + quote(s.Executable) + `"`
	for _, argument := range s.arguments() {
		command += ` "` + strings.ReplaceAll(quote(argument), "$", "$$") + `"`
	}
	account, target := "", "default.target"
	if s.User != "" {
		account, target = "User="+strings.ReplaceAll(s.User, "%", "%%")+"\n", "multi-user.target"
	}
	return fmt.Sprintf(`[Unit]
Description=%s
StartLimitIntervalSec=0

[Service]
ExecStart=%s
%sRestart=always
RestartSec=5
RestartPreventExitStatus=%d
KillMode=mixed
Delegate=memory pids

[Install]
WantedBy=%s
`, description, command, account, ExitFinal, target)
}

func (s systemd) control(ctx context.Context, args ...string) (string, error) {
	if s.User == "" {
		args = append([]string{"--user"}, args...)
	}
	return run(ctx, "systemctl", args...)
}

func (s systemd) each(ctx context.Context, verbs ...string) error {
	for _, verb := range verbs {
		if _, err := s.control(ctx, verb, unitName); err != nil {
			return err
		}
	}
	return nil
}

func (s systemd) Install(ctx context.Context) error {
	fresh := !exists(s.path())
	if err := define(s.path(), s.unit()); err != nil {
		return err
	}
	if _, err := s.control(ctx, "daemon-reload"); err != nil {
		if fresh {
			_ = os.Remove(s.path()) // With no systemd to read it, it would only make the service look installed.
		}
		return err
	}
	return s.each(ctx, "enable", "restart")
}

func (s systemd) Uninstall(ctx context.Context) error {
	if err := s.each(ctx, "stop", "disable"); err != nil {
		return err
	}
	if err := os.Remove(s.path()); err != nil {
		return err
	}
	_, err := s.control(ctx, "daemon-reload")
	return err
}

func (s systemd) Start(ctx context.Context) error { return s.each(ctx, "start") }

func (s systemd) Stop(ctx context.Context) error { return s.each(ctx, "stop") }

func (s systemd) State(ctx context.Context) (State, error) {
	if !exists(s.path()) {
		return NotInstalled, nil
	}
	state, err := s.control(ctx, "show", "--property=ActiveState", "--value", unitName)
	if state == "active" {
		return Running, nil
	}
	return Stopped, err
}

package service

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
)

type launchd struct{ Spec }

const label = "com.fentaris.edge"

func (l launchd) path() string {
	if l.User != "" {
		return filepath.Join("/Library/LaunchDaemons", label+".plist")
	}
	return filepath.Join(l.Home, "Library", "LaunchAgents", label+".plist")
}

func (l launchd) domain() string {
	if l.User != "" {
		return "system"
	}
	return fmt.Sprintf("gui/%d", os.Getuid())
}

// plist keeps the agent alive while the device is enrolled, so that a revoked one is not restarted forever.
func (l launchd) plist() string {
	text := func(s string) string { return "<string>" + html.EscapeString(s) + "</string>" }
	command, account := text(l.Executable), ""
	for _, argument := range l.arguments() {
		command += text(argument)
	}
	if l.User != "" {
		account = "\n\t<key>UserName</key>" + text(l.User)
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
	<key>Label</key>%s
	<key>ProgramArguments</key><array>%s</array>%s
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>PathState</key><dict><key>%s</key><true/></dict></dict>
	<key>StandardErrorPath</key>%s
</dict>
</plist>
`, text(label), command, account, html.EscapeString(l.Enrolment), text(filepath.Join(l.StateDir, "agent.log")))
}

func (l launchd) Install(ctx context.Context) error {
	if err := define(l.path(), l.plist()); err != nil {
		return err
	}
	if err := l.Stop(ctx); err != nil {
		return err
	}
	return l.Start(ctx)
}

func (l launchd) Uninstall(ctx context.Context) error {
	if err := l.Stop(ctx); err != nil {
		return err
	}
	return os.Remove(l.path())
}

// describe returns what launchd knows of the job, and whether it is loaded.
func (l launchd) describe(ctx context.Context) (string, bool) {
	text, err := run(ctx, "launchctl", "print", l.domain()+"/"+label)
	return text, err == nil
}

func (l launchd) Start(ctx context.Context) (err error) {
	if _, loaded := l.describe(ctx); loaded {
		_, err = run(ctx, "launchctl", "kickstart", l.domain()+"/"+label)
	} else {
		_, err = run(ctx, "launchctl", "bootstrap", l.domain(), l.path())
	}
	return err
}

// Stop unloads the job, because launchd restarts one that is only stopped.
func (l launchd) Stop(ctx context.Context) (err error) {
	if _, loaded := l.describe(ctx); loaded {
		_, err = run(ctx, "launchctl", "bootout", l.domain()+"/"+label)
	}
	return err
}

func (l launchd) State(ctx context.Context) (State, error) {
	if !exists(l.path()) {
		return NotInstalled, nil
	}
	if text, _ := l.describe(ctx); strings.Contains(text, "state = running") {
		return Running, nil
	}
	return Stopped, nil
}

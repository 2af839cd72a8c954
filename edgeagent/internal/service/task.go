package service

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"html"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

// task is a scheduled task that starts at logon: on Windows, only an administrator may define a service.
type task struct{ Spec }

// definition starts the agent through a console host that has no window: the scheduler has no setting for that. Its
// RestartOnFailure covers only a task that cannot be started, so Host does the rest.
func (t task) definition(account string) string {
	arguments := append([]string{t.Executable}, t.arguments()...)
	for i, argument := range arguments {
		// No Windows path holds a quote, but a backslash before the closing one would escape it.
		arguments[i] = `"` + argument + strings.Repeat(`\`, len(argument)-len(strings.TrimRight(argument, `\`))) + `"`
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>%s</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>%[2]s</UserId></LogonTrigger></Triggers>
  <Principals><Principal id="Owner"><UserId>%[2]s</UserId><LogonType>InteractiveToken</LogonType></Principal></Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <RestartOnFailure><Interval>PT1M</Interval><Count>255</Count></RestartOnFailure>
  </Settings>
  <Actions Context="Owner"><Exec><Command>%%SystemRoot%%\System32\conhost.exe</Command><Arguments>--headless %s</Arguments></Exec></Actions>
</Task>
`, html.EscapeString(description), html.EscapeString(account), html.EscapeString(strings.Join(arguments, " ")))
}

func (task) control(ctx context.Context, verb string, args ...string) error {
	_, err := run(ctx, "schtasks", append([]string{verb, "/TN", name}, args...)...)
	return err
}

func (t task) Install(ctx context.Context) error {
	if strings.Contains(t.Executable+t.StateDir, "%") {
		return fmt.Errorf("the task scheduler would expand the %% in %s or %s: move it to another folder", t.Executable, t.StateDir)
	}
	owner, err := user.Current()
	if err != nil {
		return err
	}
	encoded, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\uFEFF"+t.definition(owner.Username))))
	if err != nil {
		return err
	}
	path := filepath.Join(t.StateDir, "task.xml")
	if err := statefile.Write(path, encoded); err != nil {
		return err
	}
	defer os.Remove(path)
	if err := t.control(ctx, "/Create", "/XML", path, "/F"); err != nil {
		return err
	}
	if err := t.Stop(ctx); err != nil {
		return err
	}
	return t.Start(ctx)
}

func (t task) Uninstall(ctx context.Context) error {
	if err := t.Stop(ctx); err != nil {
		return err
	}
	return t.control(ctx, "/Delete", "/F")
}

func (t task) Start(ctx context.Context) error { return t.control(ctx, "/Run") }

// Stop waits, because the scheduler ignores a run of a task that is still ending.
func (t task) Stop(ctx context.Context) error {
	refusal := t.control(ctx, "/End")
	var state State
	var err error
	await(ctx, stopLimit, func() bool {
		state, err = t.State(ctx)
		return state != Running || refusal != nil
	})
	if state == Running {
		return cmp.Or(refusal, errors.New("the task has not ended: end "+name+" in Task Scheduler, and try again"))
	}
	return err
}

// State asks PowerShell, because schtasks answers in the user's language.
func (task) State(ctx context.Context) (State, error) {
	state, err := run(ctx, "powershell", "-NoProfile", "-Command", "Get-ScheduledTask | Where-Object TaskName -eq "+name+" | ForEach-Object State")
	switch {
	case err != nil || state == "":
		return NotInstalled, err
	case state == "Running":
		return Running, nil
	}
	return Stopped, nil
}

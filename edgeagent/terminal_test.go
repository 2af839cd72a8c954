//go:build unix

package edgeagent

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
)

// screen is the person's end of a terminal.
type screen struct {
	t        *testing.T
	keyboard *os.File
	mu       sync.Mutex
	shown    string
	read     int
}

func newScreen(t *testing.T) (*screen, *os.File) {
	keyboard, tty, err := pty.Open()
	must(t, err)
	must(t, pty.Setsize(tty, &pty.Winsize{Rows: 40, Cols: 200}))
	s := &screen{t: t, keyboard: keyboard}
	go func() {
		for chunk := make([]byte, 4096); ; {
			n, err := keyboard.Read(chunk)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.shown += string(chunk[:n])
			s.mu.Unlock()
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.text())
		}
		must(t, errors.Join(tty.Close(), keyboard.Close()))
	})
	return s, tty
}

func (s *screen) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown
}

// see waits for each text in turn, after what was seen before.
func (s *screen) see(texts ...string) *screen {
	s.t.Helper()
	for _, text := range texts {
		eventually(s.t, "the terminal shows "+text, func() bool { return strings.Contains(s.text()[s.read:], text) })
		s.read += strings.Index(s.text()[s.read:], text) + len(text)
	}
	return s
}

func (s *screen) press(keys string) {
	_, err := s.keyboard.WriteString(keys)
	must(s.t, err)
}

func TestSetupAtATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "1")
	owner, tty := newScreen(t)
	r := startRig(t, func(o *Options) { o.Setup = TerminalSetup(tty, tty) })
	setup := func() chan error {
		done := make(chan error, 1)
		go func() {
			_, err := r.Setup(t.Context(), SetupRequest{MCP: "files"})
			done <- err
		}()
		return done
	}
	no := "false"
	wide := recipe("v1")
	wide.Setup["workspace"] = catalog.Field{Kind: catalog.FieldFolder, Access: catalog.Read, Description: "Your \x1b[2Jprojects"}
	wide.Setup["repos"] = catalog.Field{Kind: catalog.FieldFolder, Access: catalog.Read, Multiple: true}
	wide.Setup["depth"] = catalog.Field{Kind: catalog.FieldNumber, Min: "1", Max: "10"}
	wide.Setup["region"] = catalog.Field{Kind: catalog.FieldSelect, Options: []string{"eu", "us"}}
	wide.Setup["verbose"] = catalog.Field{Kind: catalog.FieldBoolean, Default: &no}
	r.gateway.desire(deploy("files", wide))
	one, two := filepath.Join(r.folder, "one"), filepath.Join(r.folder, "two")
	must(t, errors.Join(os.Mkdir(one, 0o755), os.Mkdir(two, 0o755)))
	cooked, err := term.GetState(int(tty.Fd()))
	must(t, err)

	done := setup()
	owner.see("fentaris v1", "reads anything in the folder you choose", "[y/N] ").press("y\r")
	owner.see("repos", "> ").press("'" + one + "' \r")
	owner.see("another").press(two + "\r")
	owner.see("another").press("\r")
	owner.see("projects", "> ").press(filepath.Dir(r.folder) + "/nowhere\r")
	owner.see("That will not do: it does not exist", "> ").press(filepath.Dir(r.folder) + "/my\t\r")
	owner.see("depth", "> ").press("11")
	owner.see("it must be at most 10").press("\x7f") // It is said before Enter.
	owner.see("ok").press("\x7f7\r")
	owner.see("2) us", "> ").press("2\r")
	owner.see("hidden", "> ").press(secret + "\r")
	owner.see("Enter keeps false", "> ").press("\r")
	must(t, <-done)
	record, err := r.admitter.Store.Get("files")
	must(t, err)
	local, err := r.admitter.Store.Resolve(record, wide)
	must(t, err)
	for name, want := range map[string][]string{
		"repos": {one, two}, "workspace": {r.folder}, "depth": {"7"}, "region": {"us"}, "token": {secret}, "verbose": {"false"},
	} {
		if !slices.Equal(local.Values[name], want) {
			t.Errorf("%s is %q", name, local.Values[name])
		}
	}
	if strings.Contains(owner.text(), secret) || strings.Contains(owner.text(), "\x1b[2J") {
		t.Error("the terminal showed the secret, or obeyed the gateway's text")
	}

	wide.Setup["workspace"] = catalog.Field{Kind: catalog.FieldFolder, Access: catalog.ReadWrite}
	r.gateway.desire(deploy("files", wide))
	done = setup()
	owner.see("(now "+r.folder+")", "Changed since you last agreed", "- Folder workspace", "+ Folder workspace", "changes and deletes", "[y/N] ").press("y\r")
	owner.see("Enter keeps "+one, "> ").press("\x03")
	if err := <-done; !errors.Is(err, ErrCancelled) || r.status().Deployments[0].Readiness != "setup-required" {
		t.Errorf("after Ctrl-C: %v, %+v", err, r.status().Deployments)
	}
	if after, err := term.GetState(int(tty.Fd())); err != nil || *after != *cooked {
		t.Errorf("the terminal was left raw: %v", err)
	}
}

func TestASignInAtATerminalTakesTheBrowserOrAPastedAddress(t *testing.T) {
	owner, tty := newScreen(t)
	r := startSignInRig(t, oauthtest.Options{}, catalog.OAuth{Scopes: []string{"read"}}, func(o *Options) { o.Setup = TerminalSetup(tty, tty) })
	cooked, err := term.GetState(int(tty.Fd()))
	must(t, err)
	shown, done := make(chan string, 1), make(chan error, 1)
	setup := func() {
		_, err := r.Setup(t.Context(), SetupRequest{MCP: "web", SignInAgain: true, ShowSignIn: func(address string) { shown <- address }})
		done <- err
	}

	go setup()
	owner.see("Signs in", "as you, in your browser", "the one that the server names", "Scopes", "read", "[y/N] ").press("y\r")
	owner.see("paste", "> ").press("half typed")
	owner.see("half typed")
	visit(t, r.provider.Approve(<-shown, "alice").String())
	must(t, <-done)

	// The wait that the browser ended has kept neither the keyboard nor what was typed.
	go setup()
	address := <-shown
	back := r.provider.Approve(address, "other").String()
	owner.see("paste", "> ").press(address + "\r")
	owner.see("it must start with http://127.0.0.1:", "> ").press(back[:len(back)-1] + "\r")
	owner.see("cut short", "> ").press(back + " \r")
	must(t, <-done)
	r.gateway.session("web", r.recipe).wantAccount("other")

	go setup()
	owner.see("paste", "> ").press("\x03")
	if err := <-done; !errors.Is(err, ErrCancelled) {
		t.Errorf("after Ctrl-C: %v", err)
	}
	if after, err := term.GetState(int(tty.Fd())); err != nil || *after != *cooked {
		t.Errorf("the terminal was left raw: %v", err)
	}
}

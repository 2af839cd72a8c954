//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// faultyProgram takes a command line of fentaris, and commits the fault that its last argument names.
var faultyProgram = program("faulty", func() {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fault := os.Args[len(os.Args)-1]
	switch fault {
	case "race":
		shared, done := 0, make(chan int)
		go func() { shared++; done <- shared }()
		shared++
		<-done
	case "handler-panic":
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("in a handler") }))
		_, _ = server.Client().Get(server.URL) //nolint:noctx // It gets no response.
		server.Close()
	}
	fmt.Println("ready")
	_ = os.WriteFile("ready", []byte("ready"), 0o600)
	if isDaemon(os.Args) && fault != "early-exit" {
		<-stopped.Done()
	}
	if fault == "panic" {
		panic("on the way out")
	}
	if fault == "bad-exit" || !isDaemon(os.Args) {
		os.Exit(1)
	}
})

// faultyTests would each pass, were it not for the harness.
var faultyTests = map[string]func(t *testing.T, fault string){
	"gateway": func(t *testing.T, fault string) { runFaultyDaemon(t, fault, "serve") },
	"agent":   func(t *testing.T, fault string) { runFaultyDaemon(t, fault, "edge", "run") },
	"killed": func(t *testing.T, fault string) {
		runFaultyDaemon(t, fault, "serve").kill()
	},
	"command": func(t *testing.T, fault string) { newShell(t).tryProgram(faultyProgram, "status", fault) },
	"unread": func(t *testing.T, fault string) {
		_ = newShell(t).command(t.Context(), faultyProgram, "status", fault).Run()
	},
	"script-daemon": func(t *testing.T, fault string) {
		runFaultyScript(t, "exec faulty serve "+fault+" &\nawait ready cat ready\n")
	},
	"script-command": func(t *testing.T, fault string) { runFaultyScript(t, "! exec faulty status "+fault+"\n") },
}

func runFaultyDaemon(t *testing.T, fault string, args ...string) *process {
	p := newShell(t).backgroundProgram(faultyProgram, append(args, fault)...)
	if p.await("ready"); fault == "early-exit" {
		eventually(t, "it has gone", p.exited)
	}
	return p
}

func runFaultyScript(t *testing.T, script string) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "script.txtar"), script)
	runScripts(t, dir)
}

func TestTheHarnessFailsATestWhoseProgramGoesWrong(t *testing.T) {
	t.Parallel()
	const crashed, exited = "a program crashed", "a daemon ended badly"
	cases := []struct{ test, fault, want string }{
		{"gateway", "panic", crashed}, {"gateway", "handler-panic", crashed}, {"gateway", "bad-exit", exited}, {"gateway", "early-exit", exited},
		{"agent", "panic", crashed}, {"agent", "bad-exit", exited}, {"agent", "early-exit", exited},
		{"killed", "handler-panic", crashed}, {"killed", "early-exit", exited},
		{"command", "panic", crashed}, {"unread", "panic", crashed},
		{"script-daemon", "panic", crashed}, {"script-daemon", "handler-panic", crashed}, {"script-daemon", "bad-exit", exited},
		{"script-command", "panic", crashed},
	}
	for test := range faultyTests {
		cases = append(cases, struct{ test, fault, want string }{test, "none", ""})
		if underRaceDetector {
			cases = append(cases, struct{ test, fault, want string }{test, "race", "WARNING: DATA RACE"})
		}
	}
	const inner = "E2E_FAULTY_TEST"
	if test, fault, isInner := strings.Cut(os.Getenv(inner), " "); isInner {
		faultyTests[test](t, fault)
		return
	}
	self, err := os.Executable()
	must(t, err)
	only := "-test.run=^" + regexp.QuoteMeta(t.Name()) + "$"
	for _, c := range cases {
		t.Run(c.test+" "+c.fault, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*patience+time.Second)
			defer cancel()
			output, err := newShell(t, inner+"="+c.test+" "+c.fault).command(ctx, self, only).CombinedOutput()
			if failed := err != nil; failed != (c.want != "") || !strings.Contains(string(output), c.want) {
				t.Errorf("want the failure %q, got %v:\n%s", c.want, err, output)
			}
		})
	}
}

package dev

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/config"
)

// start runs a configuration that has no servers, and returns all that it prints.
func start(ctx context.Context, t *testing.T, dir string, check bool) *bufio.Scanner {
	write(t, dir, `group "first" {}`)
	cat := config.Load(dir, config.Options{}).Catalog
	printed, w := io.Pipe()
	go func() {
		w.CloseWithError(Run(ctx, cat, Options{Dir: dir, Listen: "127.0.0.1:0", Check: check, In: strings.NewReader(""), Out: w, Err: w}))
	}()
	return bufio.NewScanner(printed)
}

func write(t *testing.T, dir, text string) {
	if err := os.WriteFile(filepath.Join(dir, "main.hcl"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// readUntil reports whether a line holds text, before the run ends.
func readUntil(output *bufio.Scanner, text string) bool {
	for output.Scan() {
		if strings.Contains(output.Text(), text) {
			return true
		}
	}
	return false
}

func TestACheckFailsIfNothingRunsOnTheDevice(t *testing.T) {
	output := start(t.Context(), t, t.TempDir(), true)
	if !readUntil(output, "this machine, enrolled for me") || readUntil(output, "Watching") {
		t.Error("the device was not shown, or the run went on")
	}
	if err := output.Err(); err == nil || !strings.Contains(err.Error(), "add a placement") {
		t.Errorf("got %v", err)
	}
}

func TestARunFollowsItsFolderUntilItIsStopped(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	dir := t.TempDir()
	output := start(ctx, t, dir, false)
	for _, step := range []struct{ await, next string }{{"Watching", `group "broken" {`}, {"Version 1 keeps serving.", `group "second" {}`}} {
		if !readUntil(output, step.await) {
			t.Fatalf("it never said %q: %v", step.await, output.Err())
		}
		write(t, dir, step.next)
	}
	served := readUntil(output, "Serving version")
	stop()
	if readUntil(output, "Error") || !served || output.Err() != nil {
		t.Errorf("served: %v, ended with %v", served, output.Err())
	}
}

func TestOnlyAReadOnlyToolWithNoRequiredArgumentsIsCalledUnasked(t *testing.T) {
	for tool, want := range map[string]bool{
		`{"annotations":{"readOnlyHint":true},"inputSchema":{"required":[]}}`:       true,
		`{"annotations":{"readOnlyHint":true},"inputSchema":{"required":["path"]}}`: false,
		`{"annotations":{"readOnlyHint":"true"}}`:                                   false,
		`{}`: false,
	} {
		if got := harmless(jsontext.Value(tool)); got != want {
			t.Errorf("%s: got %v", tool, got)
		}
	}
}

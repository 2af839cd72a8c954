package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// crashFolder is the variable that names where a test's programs report a panic or a race, whoever reads their output.
const crashFolder = "E2E_CRASH_FOLDER"

// reportCrashes runs at the start of every program.
func reportCrashes() {
	dir := os.Getenv(crashFolder)
	if dir == "" {
		return
	}
	// A sandbox may forbid the file. The program's output still shows a panic then.
	if file, err := os.OpenFile(filepath.Join(dir, "panic"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_ = debug.SetCrashOutput(file, debug.CrashOptions{})
		file.Close()
	}
}

// watchCrashes returns the variables under which a program's panic or race fails the test when it ends.
func watchCrashes(t testing.TB) []string {
	dir := t.TempDir()
	t.Cleanup(func() {
		reports, _ := filepath.Glob(filepath.Join(dir, "*"))
		for _, path := range reports {
			if report, err := os.ReadFile(path); err != nil {
				t.Error(err)
			} else if len(report) > 0 {
				t.Errorf("a program crashed:\n%.8000s", report)
			}
		}
	})
	return []string{crashFolder + "=" + dir, `GORACE=atexit_sleep_ms=0 log_path="` + filepath.Join(dir, "race") + `"`}
}

var crashMark = regexp.MustCompile(`goroutine \d+ \[running|WARNING: DATA RACE`)

// checkOutput fails the test if output shows a panic or a race. It finds those that the folder misses: a panic that
// net/http has recovered, and the crash of a server that a daemon started.
func checkOutput(t testing.TB, output string) {
	t.Helper()
	if at := crashMark.FindStringIndex(output); at != nil {
		t.Errorf("a program crashed:\n%.8000s", output[max(0, at[0]-500):])
	}
}

// isDaemon reports whether a command line runs until it is stopped, and must then exit with status 0.
func isDaemon(args []string) bool {
	return len(args) > 1 && (args[1] == "serve" || args[1] == "dev") || len(args) > 2 && slices.Equal(args[1:3], []string{"edge", "run"})
}

// wasRevoked reports whether an agent has ended as it should once its device is revoked.
func wasRevoked(ended *exec.Cmd, output string) bool {
	return ended.ProcessState.ExitCode() == 1 && strings.Contains(output, "Error: this device has been revoked")
}

// underRaceDetector says that the tests, and so their programs, were built with -race.
var underRaceDetector = func() bool {
	built, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(built.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

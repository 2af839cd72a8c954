package e2e

import (
	"flag"
	"os"
	"strings"
	"testing"
)

// leftOverList is the variable that names a file through which two runs share the tests. A run with -short, such as
// CI's under the race detector, lists there each test that it skips or shrinks. A run without then runs only those.
const leftOverList = "FENTARIS_TEST_LEFT_OVER"

// lengthy leaves a test out of a run with -short.
func lengthy(t testing.TB, why string) {
	t.Helper()
	noteLeftOver(t)
	if testing.Short() {
		t.Skip(why)
	}
}

// sized returns the size of a flood: full, or short in a run with -short, so that the race detector sees it too.
func sized(t testing.TB, full, short int) int {
	t.Helper()
	noteLeftOver(t)
	if testing.Short() {
		return short
	}
	return full
}

func noteLeftOver(t testing.TB) {
	t.Helper()
	// Reading the variable in every run keeps Go's cache from taking a part of the tests for the whole.
	path := os.Getenv(leftOverList)
	if path == "" || !testing.Short() {
		return
	}
	list, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer list.Close()
	topLevel, _, _ := strings.Cut(t.Name(), "/")
	if _, err := list.WriteString(topLevel + "\n"); err != nil {
		t.Fatal(err)
	}
}

// selectLeftOver narrows a run without -short or -run to the tests on the list, if there is one.
func selectLeftOver() error {
	path := os.Getenv(leftOverList)
	if path == "" || testing.Short() || flag.Lookup("test.run").Value.String() != "" {
		return nil
	}
	list, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return flag.Set("test.run", "^("+strings.Join(strings.Fields(string(list)), "|")+")$")
}

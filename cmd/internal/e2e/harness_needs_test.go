package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// missing skips a test that needs more than Go, and fails it in CI, where everything is installed.
func missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must have %s", what)
	}
	t.Skipf("needs %s", what)
}

// needProgram returns the path of a program on PATH.
func needProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, name+" on PATH")
	}
	return path
}

// needNode checks for Node of at least this major version.
func needNode(t testing.TB, major int) {
	t.Helper()
	lengthy(t, "it runs Node")
	version, _ := exec.CommandContext(t.Context(), needProgram(t, "node"), "--version").Output()
	text, _, _ := strings.Cut(strings.TrimPrefix(string(version), "v"), ".")
	if found, _ := strconv.Atoi(text); found < major {
		missing(t, "Node "+strconv.Itoa(major)+" or later")
	}
}

// npmFile returns the real path of a file in the node_modules of testdata/npm, such as ".bin/mcp-server-filesystem".
func npmFile(t testing.TB, name string) string {
	t.Helper()
	needNode(t, 20)
	path, err := filepath.Abs(filepath.Join("testdata", "npm", "node_modules", name))
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		missing(t, "the npm packages: run `npm ci` in cmd/internal/e2e/testdata/npm")
	}
	return path
}

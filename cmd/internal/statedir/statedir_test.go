package statedir

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var roles = []struct {
	variable, name string
	find           func() (string, error)
}{
	{"FENTARIS_STATE_DIR", "gateway", Gateway},
	{"FENTARIS_EDGE_STATE_DIR", "edge", func() (string, error) { return Agent("") }},
	{"FENTARIS_LOGIN_DIR", "login", Login},
}

func TestAnotherAccountsFolderIsLookedUpUnlessTheVariableNamesOne(t *testing.T) {
	t.Setenv("FENTARIS_EDGE_STATE_DIR", "")
	if _, err := Agent("no such account"); err == nil || !strings.Contains(err.Error(), "check --user") {
		t.Errorf("got %v", err)
	}
	want := t.TempDir()
	t.Setenv("FENTARIS_EDGE_STATE_DIR", want)
	if got, err := Agent("no such account"); got != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAVariableNamesTheFolder(t *testing.T) {
	want, _ := filepath.Abs("state")
	for _, role := range roles {
		t.Setenv(role.variable, "state")
		if got, err := role.find(); got != want || err != nil {
			t.Errorf("%s: got %q, %v", role.name, got, err)
		}
	}
}

func TestTheDefaultFollowsXDG(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems have folders of their own")
	}
	for _, role := range roles {
		t.Setenv(role.variable, "")
		t.Setenv("HOME", "/home/alice")
		for xdg, base := range map[string]string{"/state": "/state", "relative": "/home/alice/.local/state", "": "/home/alice/.local/state"} {
			t.Setenv("XDG_STATE_HOME", xdg)
			if got, err := role.find(); got != base+"/fentaris/"+role.name || err != nil {
				t.Errorf("%s with %q: got %q, %v", role.name, xdg, got, err)
			}
		}
		t.Setenv("XDG_STATE_HOME", "")
		t.Setenv("HOME", "")
		if _, err := role.find(); err == nil || !strings.Contains(err.Error(), "set "+role.variable) {
			t.Errorf("%s with no home: got %v", role.name, err)
		}
	}
}

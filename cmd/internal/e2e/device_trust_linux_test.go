package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// isRunning reports whether a process exists and is more than a zombie.
func isRunning(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestAReadGrantStopsTheRealFilesystemServersWrites(t *testing.T) {
	t.Parallel()
	g := startGateway(t, strings.NewReplacer(fmt.Sprintf("%q", roughServer), fmt.Sprintf("%q", npmFile(t, ".bin/mcp-server-filesystem")), "read-write", "read").Replace(roughOnDevice))
	d := g.newDevice("laptop")
	d.needSandbox()
	d.join("--subject", "alice")
	r := setUpRough(d)
	note := filepath.Join(r.folder, "note.txt")
	writeFile(t, note, "as it was")
	c := r.session()
	written := c.attempt("rough__write_file", fmt.Sprintf(`{"path":%q,"content":"changed"}`, note))
	if written.err != nil || !written.IsError || !strings.Contains(written.text, "EACCES") {
		t.Errorf("the write: %v, %q", written.err, written.text)
	}
	if got := c.call("rough__read_text_file", fmt.Sprintf(`{"path":%q}`, note)); got != "as it was" {
		t.Errorf("the file holds %q", got)
	}
}

func TestAServerThatIgnoresItsGrantIsHeldToIt(t *testing.T) {
	t.Parallel()
	r := startRough(t, "")
	r.needSandbox()
	beside, link := filepath.Join(r.folder, "..", "beside.txt"), filepath.Join(r.folder, "link")
	writeFile(t, beside, "private")
	secrets, err := filepath.Glob(filepath.Join(r.state, "secrets", "*"))
	if err := errors.Join(err, os.Symlink(beside, link)); err != nil || len(secrets) != 2 {
		t.Fatalf("%v; the key and the token: %v", err, secrets)
	}
	c := r.session()
	if got := c.call("rough__read", textArgument(filepath.Join(r.folder, "journal"))); !strings.HasPrefix(got, "start") {
		t.Errorf("inside the grant: %q", got)
	}
	for _, path := range append(secrets, beside, link, filepath.Join(r.state, "control.json"), fmt.Sprintf("/proc/%d/environ", r.cmd.Process.Pid)) {
		if got := c.call("rough__read", textArgument(path)); !strings.HasSuffix(got, "permission denied") {
			t.Errorf("%s: %.80q", path, got)
		}
	}

	if err := errors.Join(os.Rename(r.folder, r.folder+".real"), os.Symlink(filepath.Dir(r.folder), r.folder)); err != nil {
		t.Fatal(err)
	}
	if refused := r.session().callFails("EDGE_GRANT", "rough__pid", ""); strings.Contains(refused.text, r.folder) || !strings.Contains(refused.text, "edge setup rough") {
		t.Errorf("a folder swapped for a link: %q", refused.text)
	}
}

func TestRevokingADeviceEndsAllThatItDoes(t *testing.T) {
	t.Parallel()
	r := startRough(t, "")
	away := r.gateway.newDevice("away")
	away.join("--subject", "bob")
	c := r.session()
	pid := c.call("rough__pid", "")
	ended := make(chan answer, 1)
	go func() { ended <- c.attempt("rough__hang", "") }()
	eventually(t, "the call is running", func() bool { return r.noted("hang") == 1 })
	kept := r.copied()

	r.gateway.run("edge", "revoke", "laptop", "--yes")
	if status := r.wait(); status != 1 || !strings.Contains(r.log(), "revoked") || isRunning(pid) {
		t.Errorf("the agent's exit status is %d, and its server runs: %t", status, isRunning(pid))
	}
	if call := <-ended; !call.failure.Details.Indeterminate {
		t.Errorf("the call in flight: %v, %q", call.err, call.text)
	}
	if tools := c.tools(); slices.Contains(tools, "rough__pid") {
		t.Errorf("tools: %v", tools)
	}
	kept.refuse("revoked", "edge", "run")

	r.gateway.run("edge", "revoke", "away", "--yes")
	away.refuse("revoked", "edge", "run")
	if status := decode[struct{ Status string }](t, away.run("edge", "status", "--json")); status.Status != "revoked" {
		t.Errorf("status: %+v", status)
	}
	r.join("--subject", "alice")
	r.start()
	r.awaitReadiness("rough", "setup-required")
}

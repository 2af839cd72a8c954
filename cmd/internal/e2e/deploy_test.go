//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// captures returns what a pattern's one group matches in a file, which must be something.
func captures(t testing.TB, text, pattern string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

// startUnit runs a systemd unit's command line with its variables and folders, which local moves to where a test may write.
func startUnit(s shell, unit string, local func(string) string) *process {
	s.t.Helper()
	setting := func(name string) []string { return captures(s.t, local(unit), "^"+name+"=(.*)") }
	must(s.t, os.MkdirAll(local("/var/lib/"+setting("StateDirectory")[0]), 0o700))
	s = s.with(setting("Environment")...)
	s.cwd = setting("WorkingDirectory")[0]
	line := strings.Fields(setting("ExecStart")[0])
	service := s.backgroundProgram(line[0], line[1:]...)
	service.await("msg=serving")
	return service
}

func TestTheSystemdUnitStartsAGatewayThatKeepsWhatWasApplied(t *testing.T) {
	t.Parallel()
	unit, root := repositoryFile(t, "examples/systemd/fentaris.service"), t.TempDir()
	local := strings.NewReplacer("/usr/local/bin/fentaris", needProgram(t, "fentaris"), "/etc/", root+"/etc/", "/var/", root+"/var/").Replace
	const first = `gateway { listen = "127.0.0.1:0" }` + "\n"
	writeFile(t, local("/etc/fentaris/config/fentaris.hcl"), first)
	g := &daemon{t: t, shell: newShell(t, "FENTARIS_STATE_DIR="+local("/var/lib/fentaris/state"))}
	g.process = startUnit(newShell(t), unit, local)
	g.apply(first + oauthServer)
	g.stop()

	g.process = startUnit(newShell(t), unit, local)
	g.url = "http://" + listening.FindStringSubmatch(g.log())[1]
	for _, path := range []string{"/readyz", "/.well-known/oauth-authorization-server"} {
		status, _, _ := g.fetch(http.MethodGet, path, "")
		wantSame(t, path, status, http.StatusOK)
	}
	wantSame(t, "whether status warns of a paused watch", g.status().WatchPaused, false)
}

func TestTheImagesCommandServesThePodsProbes(t *testing.T) {
	t.Parallel()
	image, pod := repositoryFile(t, "examples/managed/Containerfile"), repositoryFile(t, "examples/managed/kubernetes/gateway.yaml")
	one := func(text, pattern string) string { return captures(t, text, pattern)[0] }
	user, _, _ := strings.Cut(one(image, `^USER (.*)`), ":")
	if id, err := strconv.Atoi(user); err != nil || id == 0 {
		t.Errorf("runAsNonRoot refuses the user %q", user)
	}
	wantSame(t, "runAsUser", one(pod, `runAsUser: (\d+)`), user)
	mounts := captures(t, pod, `mountPath: ([^ ,]+)`)
	wantWithin(t, strings.Join(mounts, " ")+" ", filepath.Dir(one(image, `FENTARIS_STATE_DIR=(\S+)`))+" ")

	// A ConfigMap's files are links into a hidden folder.
	root, folder := t.TempDir(), one(pod, `name: config, mountPath: ([^ ,]+)`)
	writeFile(t, filepath.Join(root, folder, "..2030_01_07", "fentaris.hcl"), repositoryFile(t, "examples/managed/fentaris.hcl"))
	must(t, os.Symlink("..2030_01_07", filepath.Join(root, folder, "..data")))
	must(t, os.Symlink("..data/fentaris.hcl", filepath.Join(root, folder, "fentaris.hcl")))

	line := one(image, `^CMD (.*)`)
	listen := `"0.0.0.0:` + one(pod, `containerPort: (\d+)`) + `"`
	if wantWithin(t, line, listen, `"`+folder+`"`); t.Failed() {
		return
	}
	b := startBackend(t)
	g := &daemon{t: t, shell: newShell(t, "FENTARIS_STATE_DIR="+filepath.Join(root, "state"),
		"FENTARIS_DATABASE_URL="+b.newDatabase(t), "FENTARIS_BROKER_URL="+b.brokerURL(), withKeys(oldKey))}
	g.process = g.background(decode[[]string](t, strings.NewReplacer(listen, `"127.0.0.1:0"`, folder, root+folder).Replace(line))...)
	g.await("msg=serving")
	g.url = "http://" + listening.FindStringSubmatch(g.log())[1]
	probes := captures(t, pod, `httpGet: \{ path: ([^ ,]+), port: http \}`)
	wantSame(t, "probes", len(probes), 3)
	for _, path := range probes {
		// The kubelet names the pod's address, and not public_origin.
		status, _, _ := g.fetch(http.MethodGet, path, "", "Host", "10.244.0.7:4000")
		wantSame(t, path, status, http.StatusOK)
	}
	wantWithin(t, g.run("status"), "https://mcp.example")
}

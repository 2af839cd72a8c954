package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// notesFrom is installedNotes with another provider, whose output is the folder at path.
func notesFrom(provider, path string) string {
	return regexp.MustCompile(`(?s)custom \{.*path = "site" \}`).ReplaceAllLiteralString(installedNotes("", ""),
		fmt.Sprintf("%s\noutput \"folder\" { path = %q }", provider, path))
}

// notesPackage is an npm package whose file site/version holds its version.
func notesPackage(t *testing.T, version string) []byte {
	return tarball(t, fstest.MapFS{
		"package/package.json": {Data: fmt.Appendf(nil, `{"name":"pages","version":%q}`, version), Mode: 0o644},
		"package/site/version": {Data: []byte(version), Mode: 0o644},
	})
}

func tarball(t *testing.T, files fstest.MapFS) []byte {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	err := archive.AddFS(files)
	if err != nil || archive.Close() != nil || packed.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestAutoConsentInstallsANewVersionOfAnAllowedPackage(t *testing.T) {
	needProgram(t, "npm")
	t.Parallel()
	tarballs := map[string][]byte{"1.0.0": notesPackage(t, "1.0.0"), "1.1.0": notesPackage(t, "1.1.0")}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if version, ok := strings.CutSuffix(r.URL.Path[1:], ".tgz"); ok {
			_, _ = w.Write(tarballs[version])
			return
		}
		var versions []string
		for version, tarball := range tarballs {
			sum := sha512.Sum512(tarball)
			versions = append(versions, fmt.Sprintf(`%q:{"name":"pages","version":%[1]q,"dist":{"tarball":"http://%s/%[1]s.tgz","integrity":"sha512-%[3]s"}}`,
				version, r.Host, base64.StdEncoding.EncodeToString(sum[:])))
		}
		fmt.Fprintf(w, `{"name":"pages","versions":{%s}}`, strings.Join(versions, ","))
	}))
	defer registry.Close()
	at := func(version string, scripts bool) string {
		provider := fmt.Sprintf("node_package {\npackage = \"pages\"\nversion = %q\nregistry = %q\nscripts = %v\n}", version, registry.URL, scripts)
		return notesFrom(provider, "node_modules/pages/site")
	}
	g := startGateway(t, at("1.0.0", false))
	d := g.startDevice("builder", "--subject", "alice")
	policy := filepath.Join(d.state, "policy.hcl")
	writeFile(t, policy, `allow_packages = ["other"]`)
	d.refuse("not in allow_packages", "edge", "setup", "notes", "--yes")
	writeFile(t, policy, "allow_packages = [\"pages\"]\nauto_consent = true")
	d.setup("notes")
	d.servesVersion("1.0.0")

	g.apply(at("1.1.0", false))
	d.servesVersion("1.1.0")
	g.apply(at("1.1.0", true))
	d.awaitReadiness("notes", "setup-required")

	registry.Close()
	g.apply(at("1.0.0", false))
	d.servesVersion("1.0.0")
}

func TestAnOperatorRetriesWhatTheOwnerApproved(t *testing.T) {
	needProgram(t, "cat")
	t.Parallel()
	archive, file := notesPackage(t, "1.0.0"), filepath.Join(t.TempDir(), "pages.tgz")
	provider := fmt.Sprintf("custom {\nresolver {\nname = \"corp\"\nreference = %q\nsha256 = \"%x\"\n}\n}", file, sha256.Sum256(archive))
	g := startGateway(t, notesFrom(provider, "package/site"))
	d := g.startDevice("laptop", "--subject", "alice")
	writeFile(t, filepath.Join(d.state, "policy.hcl"), fmt.Sprintf("resolvers = { corp = %q }", needProgram(t, "cat")))
	d.refuse("No such file", "edge", "setup", "notes", "--yes")
	d.awaitReadiness("notes", "install-failed")
	writeFile(t, file, string(archive))
	g.run("edge", "retry", "laptop", "notes")
	d.servesVersion("1.0.0")

	d.run("edge", "leave", "--yes")
	wantSame(t, "the status of an agent that has no enrolment left", d.wait(), 1)
	records, _ := os.ReadDir(filepath.Join(d.state, "install", "records"))
	if folders, _ := filepath.Glob(filepath.Join(d.state, "install", "artifacts", "*", "*")); len(records)+len(folders) > 0 {
		t.Errorf("left after leaving: %v %v", records, folders)
	}
}

func TestAnOperatorPrunesOnlyWhatNothingNeeds(t *testing.T) {
	needProgram(t, "sh")
	t.Parallel()
	g := startGateway(t, installedNotes("one", "true"))
	d := g.startDevice("laptop", "--subject", "alice")
	d.setup("notes")
	g.apply(installedNotes("two", "true"))
	d.setup("notes")
	d.servesVersion("two")
	kept := d.installedFiles("version")
	if len(kept) != 2 {
		t.Fatalf("want the version in use and the one before it, got %v", kept)
	}
	orphan := filepath.Join(kept[0], "..", "..", "..", "orphan")
	if err := os.Mkdir(orphan, 0o700); err != nil {
		t.Fatal(err)
	}

	g.remote(g.key("bob")).refuse("EDGE_UNAUTHORIZED_TARGET", "edge", "prune", "laptop", "notes")
	g.refuse("has no managed installation", "edge", "prune", "laptop", "other")
	g.run("edge", "prune", "laptop", "notes")
	g.await("installation.removed")
	if _, err := os.Stat(orphan); !os.IsNotExist(err) {
		t.Errorf("the folder of no version is still there: %v", err)
	}
	if left := d.installedFiles("version"); !slices.Equal(left, kept) {
		t.Errorf("left %v, want %v", left, kept)
	}
	d.servesVersion("two")
	d.run("edge", "installation", "rollback", "--yes")
	d.servesVersion("one")
}

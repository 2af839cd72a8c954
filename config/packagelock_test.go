package config

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/plan"
)

func integrityOf(text string) string {
	sum := sha512.Sum512([]byte(text))
	return "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
}

// lockEntry is a package at the top of a lock, with more members.
func lockEntry(name, version, members string) string {
	return fmt.Sprintf(`"node_modules/%s": {%s"version": %q, "resolved": "https://a.example/%[1]s.tgz", "integrity": %[4]q}`, name, members, version, integrityOf(name+version))
}

func lockWith(entries ...string) string {
	return "{\n\"lockfileVersion\": 3,\n\"packages\": {\n\"\": {},\n" + strings.Join(entries, ",\n") + "\n}}\n"
}

var toolEntry = lockEntry("tool", "1.0.0", `"dependencies": {"leaf": "^1"},`)

func naming(path string) string {
	return installWith(`node_package { package = "tool"; version = "1.0.0"; package_lock = ` + path + ` }`)
}

func compileLock(text, lock string) *Result {
	return Compile(&Sources{Files: map[string]string{"base.hcl": base, "case.hcl": text}, Attachments: map[string]string{"package-lock.json": lock}})
}

var namingLock = naming(`"package-lock.json"`)

func TestALocksDigestCoversItsMeaningOnly(t *testing.T) {
	digest := func(lock string) string { return valid(t, compileLock(namingLock, lock)).Digest() }
	leaf := lockEntry("leaf", "1.0.0", "")
	plain := lockWith(toolEntry, leaf)
	for change, lock := range map[string]string{
		"a BOM and CRLF":        byteOrderMark + strings.ReplaceAll(plain, "\n", "\r\n"),
		"another registry":      strings.ReplaceAll(plain, "a.example", "me:token@b.example"),
		"order and npm's notes": lockWith(lockEntry("leaf", "1.0.0", `"license": "MIT", "engines": ["node"],`), toolEntry),
		"another package":       lockWith(toolEntry, leaf, lockEntry("other", "1.0.0", "")),
		"a second hash":         strings.ReplaceAll(plain, `"sha512-`, `"sha1-AAAA sha512-`),
	} {
		if digest(lock) != digest(plain) {
			t.Errorf("%s changed the digest", change)
		}
	}
	if digest(strings.Replace(plain, integrityOf("leaf1.0.0"), integrityOf("swapped"), 1)) == digest(plain) {
		t.Error("a dependency's integrity did not change the digest")
	}
	if stored := string(valid(t, compileLock(namingLock, plain)).Encode()); strings.Contains(stored, "a.example") {
		t.Errorf("the catalog names the registry: %s", stored)
	}
}

func TestALockThatDoesNotPinIsRefusedWithHowToMakeOne(t *testing.T) {
	leaf := lockEntry("leaf", "1.0.0", "")
	var needs []string
	many := []string{""}
	for i := range 4096 {
		needs, many = append(needs, fmt.Sprintf(`"p%d": "1"`, i)), append(many, lockEntry(fmt.Sprint("p", i), "1.0.0", ""))
	}
	many[0] = lockEntry("tool", "1.0.0", `"dependencies": {`+strings.Join(needs, ",")+`},`)
	for _, c := range []struct{ lock, reason string }{
		{lockWith(toolEntry, `"node_modules/leaf": {"version": "1.0.0", "resolved": "git+ssh://git@a.example/leaf.git#abc"}`), `"node_modules/leaf" has no sha512 integrity`},
		{lockWith(toolEntry, `"node_modules/leaf": {"resolved": "../leaf", "link": true}`), "no sha512 integrity"},
		{lockWith(toolEntry, strings.Replace(leaf, "https://a.example/", "file:", 1)), "no sha512 integrity"},
		{lockWith(strings.Replace(toolEntry, "^1", "https://a.example/leaf.tgz", 1), leaf), "not from a registry"},
		{lockWith(toolEntry, lockEntry("leaf", "1.0.0", `"name": "other",`)), `is the package "other"`},
		{lockWith(toolEntry, lockEntry("leaf", "latest", "")), "exact version"},
		{lockWith(toolEntry, leaf, lockEntry("../../out", "1.0.0", "")), "not a place inside node_modules"},
		{lockWith(toolEntry, leaf, strings.Replace(leaf, "node_modules", "../node_modules", 1)), "not a place inside node_modules"},
		{lockWith(toolEntry), `needs "leaf", which is missing`},
		{lockWith(leaf), "does not have tool as a dependency"},
		{lockWith(lockEntry("tool", "1.0.0", `"dev": true,`)), "does not have tool as a dependency"},
		{lockWith(lockEntry("tool", "2.0.0", "")), `pins version "2.0.0" of tool, and not 1.0.0`},
		{lockWith(many...), "4097 packages are too many"},
		{lockWith(toolEntry, leaf, leaf), "not JSON, at line 7"},
		{lockWith(toolEntry, `"node_modules/leaf": []`), "type that npm writes, at line 6"},
		{`{"lockfileVersion": 1, "dependencies": {}}`, "lockfileVersion 2 or 3"},
		{"", "not JSON"},
	} {
		wantOnly(t, compileLock(namingLock, c.lock), Error, "Invalid package_lock", c.reason, "npm install --package-lock-only --prefix . tool@1.0.0")
	}
	wantOnly(t, compileLock(strings.Replace(namingLock, "package_lock", fmt.Sprintf("integrity = %q\npackage_lock", integrityOf("other")), 1), lockWith(toolEntry, leaf)),
		Error, "another integrity")

	many[0] = lockEntry("tool", "1.0.0", `"dependencies": {`+strings.Join(needs[1:], ",")+`},`)
	wantOnly(t, compileLock(namingLock+"mcp \"m\" {\n for_each = toset([for i in range(30) : \"m${i}\"])\n name = each.key\n stdio { command = install.tool.server }\n}", lockWith(many...)),
		Error, "Too many pinned packages")
}

func TestALockIsReadFromBesideTheFileThatNamesIt(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	lock := lockWith(lockEntry("tool", "1.0.0", ""))
	write(t, dir, "base.hcl", base)
	write(t, dir, "servers/tool/package-lock.json", lock)
	write(t, dir, "package-lock.json", "\x00 which nothing names")
	write(t, outside, "lock.json", lock)
	link(t, filepath.Join(outside, "lock.json"), dir, "servers/linked.json")
	must(t, os.Mkdir(filepath.Join(dir, "servers", "folder.json"), 0o700))
	load := func(path string) *Result {
		write(t, dir, "servers/tool.hcl", naming(path))
		return Load(dir, Options{})
	}
	if result := load(`"./tool/package-lock.json"`); valid(t, result).Installs["tool"].NodePackage.Lock == nil || len(result.Sources.Attachments) != 1 {
		t.Errorf("it read %q", result.Sources.Attachments)
	}
	for path, reason := range map[string]string{
		`"package-lock.json"`:            `Unknown file "servers/package-lock.json"`,
		`file("tool/package-lock.json")`: "Write the path itself",
		`"../../lock.json"`:              "stays inside",
		`"/lock.json"`:                   "stays inside",
		`"../.git/lock.json"`:            "starts with a dot",
		`"../base.hcl"`:                  "ends in .json",
		`"linked.json"`:                  "Link leaves the folder",
		`"folder.json"`:                  "Not a regular file",
	} {
		wantOnly(t, load(path), Error, reason)
	}
}

func TestAChangedLockIsSeenByTheWatcherAndByGit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	write(t, dir, "a.hcl", namingLock)
	write(t, dir, "package-lock.json", "1")
	commit := exec.Command("sh", "-ec", "git init -q; git add -A; git -c user.name=alice -c user.email=alice@example.com -c commit.gpgsign=false commit -qm first")
	commit.Dir = dir
	must(t, commit.Run())
	clean := GitCommit(t.Context(), dir)
	w := startWatch(t, dir, Options{}, testPace)
	w.next("map[a.hcl:" + namingLock + "]")
	write(t, dir, "package-lock.json", "2")
	w.next("map[a.hcl:" + namingLock + "]")
	before, err := ReadAt(t.Context(), dir, "HEAD", Options{})
	must(t, err)
	if now := GitCommit(t.Context(), dir); now != clean+"-dirty" || before.Attachments["package-lock.json"] != "1" {
		t.Errorf("%s became %s, and held %q", clean, now, before.Attachments)
	}
}

func TestAPlanCountsALockAndNamesWhatChanged(t *testing.T) {
	text := namingLock + `mcp "m" {
  stdio { command = install.tool.server }
}`
	before := valid(t, compileLock(text, lockWith(toolEntry, lockEntry("leaf", "1.0.0", ""))))
	after := valid(t, compileLock(text, lockWith(toolEntry, lockEntry("leaf", "1.1.0", ""))))
	p, err := plan.Between(before, after, plan.World{})
	must(t, err)
	shown := fmt.Sprint(p.Sections())
	if !strings.Contains(shown, "node_package.package_lock: \"2 packages pinned (sha256:") || strings.Contains(shown, "sha512") ||
		!strings.Contains(shown, "node_package.packages: - leaf@1.0.0") || !strings.Contains(shown, "node_package.packages: + leaf@1.1.0") {
		t.Error(shown)
	}
	if version, part := edgeproto.Needs(after.MCPs["m"].Recipe); version != edgeproto.V6 || part != "package_lock" {
		t.Errorf("it needs protocol %d for %s", version, part)
	}
}

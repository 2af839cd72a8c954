package config

import (
	"fmt"
	"strings"
	"testing"
)

var anySum = strings.Repeat("ab", 32)

func installWith(provider string) string {
	return fmt.Sprintf("install \"tool\" {\n%s\noutput \"server\" { path = \"server\" }\n}\n", strings.NewReplacer("; ", "\n", "{ ", "{\n", " }", "\n}", "SUM", anySum).Replace(provider))
}

func TestAnInstallationThatIsNotPinnedIsRefusedAtItsAttribute(t *testing.T) {
	for provider, culprit := range map[string]string{
		`node_package { package = "a"; version = "^1.2.3" }`:                                       "version",
		`node_package { package = "a"; version = "latest" }`:                                       "version",
		`node_package { package = "a"; version = "1.2" }`:                                          "version",
		`node_package { package = "a"; version = "1.2.3-a.tgz" }`:                                  "version",
		`node_package { package = "github:a/b"; version = "1.2.3" }`:                               "package",
		`node_package { package = "--global"; version = "1.2.3" }`:                                 "package",
		`node_package { package = "a"; version = "1.2.3"; integrity = "sha1-x" }`:                  "integrity",
		`node_package { package = "a"; version = "1.2.3"; registry = "http://r.example" }`:         "registry",
		`python { package = "a"; version = "1.*" }`:                                                "version",
		`python { package = "a"; version = "1"; sha256 = ["ab"] }`:                                 "sha256",
		`binary { platform "linux/amd64" { url = "https://a.example/a" } }`:                        "platform",
		`binary { platform "linux/x86" { url = "https://a.example/a"; sha256 = "SUM" } }`:          "platform",
		`binary { platform "linux/amd64" { url = "https://a.example/a.tar.xz"; sha256 = "SUM" } }`: "platform",
		`binary { platform "linux/amd64" { url = "https://me:pw@a.example/a"; sha256 = "SUM" } }`:  "url",
		`custom { git { url = "https://a.example/a.git"; commit = "main" } }`:                      "commit",
		`custom { git { url = "ext::sh"; commit = "SUM" } }`:                                       "url",
		`custom { archive { url = "https://a.example/a.zip"; sha256 = "ab" } }`:                    "sha256",
		`custom { inline { files = {"../a" = ""} } }`:                                              "files",
		`custom { inline { files = {a = "` + strings.Repeat("x", 300_000) + `"} } }`:               "files",
		`custom { resolver { name = "corp"; reference = "-x"; sha256 = "SUM" } }`:                  "reference",
		`custom { grant { description = "a" }; inline { files = {a = ""} } }`:                      "custom",
		`custom { grant { description = "a" }; step "s" { run = ["a"]; script = "a" } }`:           "step",
		`manual { instructions = "a"; check = [] }`:                                                "check",
		`python { package = "a"; version = "1" }; manual { instructions = "a"; check = ["a"] }`:    "install",
		`python { package = "a"; version = "1" }; output "other" { path = "../../bin/sh" }`:        "path",
	} {
		got := compileWith(installWith(provider)).Diagnostics
		if len(got) != 1 || !strings.HasPrefix(got[0].Source, culprit) {
			t.Errorf("%s: want one error at %s, got:\n%v", provider, culprit, got)
		}
	}
}

func TestAnInstallationsDigestCoversItsMeaningOnly(t *testing.T) {
	digest := func(provider string) string {
		return valid(t, compileWith(installWith(provider))).Installs["tool"].Digest()
	}
	plain := digest(`python { package = "a"; version = "1"; extras = ["x", "y"]; sha256 = ["SUM"] }`)
	if plain != digest(`timeout = "10m"; python { sha256 = [upper("SUM")]; extras = ["y", "x"]; version = "1"; package = "a" }`) {
		t.Error("order, letter case or a default changed the digest")
	}
	if plain == digest(`python { package = "a"; version = "1"; extras = ["x"]; sha256 = ["SUM"] }`) {
		t.Error("an extra did not change the digest")
	}
}

func TestAContainerIsPinnedAndTakesNoSecretAsAnArgument(t *testing.T) {
	const layout = `
install "box" {
  container { image = %q }
  output "server" {}
}
mcp "boxed" {
  stdio {
    command = install.box.server
    %s
  }
  setup {
    secret "token" {}
  }
}`
	pinned := "registry.example/team/box@sha256:" + anySum
	for _, c := range []struct{ image, launch, want string }{
		{pinned, `env = { TOKEN = setup.token }`, ""},
		{"registry.example/team/box:1.2", `env = { TOKEN = setup.token }`, "A tag can move"},
		{pinned, `args = ["--token=${setup.token}"]`, "pass it in env"},
		{pinned, `env = { A = setup.token, B = install.box.server }`, "whole command"},
	} {
		result := compileWith(fmt.Sprintf(layout, c.image, c.launch))
		if got := fmt.Sprint(result.Diagnostics); !strings.Contains(got, c.want) || (result.Catalog == nil) != (c.want != "") {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
)

func withSandbox(name, body string) string {
	return fmt.Sprintf("mcp %q {\n stdio { command = \"m\" }\n sandbox {\n%s\n}\n}\n", name, body)
}

func TestCloudSandboxIsTheDefaultOfEveryStdioMCPInAnyOrderOfFiles(t *testing.T) {
	mcps := withSandbox("on", "cloud = true") + withSandbox("off", "cloud = false") + withSandbox("null", "cloud = null") + withSandbox("empty", "") + `
mcp "bare" {
  stdio { command = "m" }
}
mcp "web" {
  http { url = "https://m.example" }
}`
	for setting, want := range map[string][]string{"true": {"bare", "empty", "null", "on"}, "false": {"on"}, "null": {"on"}} {
		for _, file := range []string{"a.hcl", "z.hcl"} {
			cat := valid(t, Compile(&Sources{Files: map[string]string{"m.hcl": mcps, file: "gateway { cloud_sandbox = " + setting + " }"}}))
			var got []string
			for name, mcp := range cat.MCPs {
				if mcp.CloudSandbox {
					got = append(got, name)
				}
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Errorf("%s in %s: %v are confined, want %v", setting, file, got, want)
			}
		}
	}
}

func TestASandboxIsStoredInOneSpelling(t *testing.T) {
	for body, want := range map[string]catalog.Sandbox{
		`hosts = ["B.example.", "a.example:0443", "b.example", "[::1]"]`: {Hosts: []string{"::1", "a.example:443", "b.example"}},
		`hosts = []`:                         {NoHosts: true},
		"memory = \"1GiB\"\nprocesses = 8":   {Memory: 1 << 30, Processes: 8},
		"memory = null\n  processes = null ": {},
	} {
		cat, err := catalog.Decode(valid(t, compileWith(withSandbox("m", "cloud = true\n"+body))).Encode())
		must(t, err)
		if got := cat.MCPs["m"].Recipe.Sandbox; fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}

func TestHostsAreBounded(t *testing.T) {
	list := func(count int) string {
		var hosts strings.Builder
		for i := range count {
			fmt.Fprintf(&hosts, `"h%d.example",`, i)
		}
		return withSandbox("m", "cloud = true\nhosts = ["+hosts.String()+"]")
	}
	valid(t, compileWith(list(catalog.MaxHosts)))
	wantOnly(t, compileWith(list(catalog.MaxHosts+1)), Error, "It has 1025 entries")
	wantOnly(t, compileWith(withSandbox("m", `hosts = ["`+strings.Repeat("é", 600)+`"]`)), Error, "Item 1 has 1200 bytes")
}

// whereItRuns maps placements and policies of "m" to why it can run in the cloud. It cannot if that is empty.
var whereItRuns = func() map[string]string {
	const (
		global     = `placement "m" { target = "laptop" }` + "\n"
		developers = "placement \"m\" {\n target = \"laptop\"\n groups = [\"developers\"]\n}\n"
		alice      = "placement \"m\" {\n target = \"laptop\"\n users = [\"alice\"]\n}\n"
		claimed    = `group "claimed" { claims = ["staff"] }` + "\n"
	)
	allow := func(audience string) string { return "policy \"p\" {\n" + audience + "\n allow \"m*\" {}\n}\n" }
	return map[string]string{
		"":                 "it has no placement",
		allow(""):          "it has no placement",
		global:             "",
		global + allow(""): "",
		"placement \"m\" {\n target = \"laptop\"\n alternatives = [\"cloud\"]\n}\n":   "offers the cloud",
		global + "placement \"m\" {\n target = \"cloud\"\n users = [\"nobody\"]\n}\n": "offers the cloud",
		developers:             "no placement covers everyone",
		developers + allow(""): "allows it to everyone",
		developers + allow(`groups = ["developers"]`):        "",
		developers + allow(`groups = ["leads"]`):             "",
		developers + allow(`users = ["bob"]`):                "",
		developers + allow(`users = ["bob", "carol"]`):       "allows it to carol, whom no placement covers",
		developers + claimed + allow(`groups = ["claimed"]`): `members of group "claimed"`,
		alice + allow(`groups = ["leads"]`):                  "",
		alice + allow(`groups = ["developers"]`):             `members of group "developers"`,
	}
}()

func TestAStdioMCPIsUnconfinedIfItCanRunInTheCloudWithoutTheSandbox(t *testing.T) {
	for rest, why := range whereItRuns {
		for _, cloud := range []bool{false, true} {
			cat := valid(t, compileWith(withSandbox("m", fmt.Sprint("cloud = ", cloud))+rest))
			set, err := policy.Compile(cat)
			must(t, err)
			want := []string{"git"}
			if why != "" && !cloud {
				want = append(want, "m")
			}
			if got := placement.Compile(cat).Unconfined(set); !slices.Equal(got, want) {
				t.Errorf("cloud = %t\n%sgot %v, want %v", cloud, rest, got, want)
			}
		}
	}
}

func TestHostsAndLimitsNeedTheCloudSandboxUnlessPlacementsKeepAnMCPOnDevices(t *testing.T) {
	for rest, why := range whereItRuns {
		for _, setting := range []string{`hosts = []`, `hosts = ["a.example"]`, `memory = "1GiB"`, `processes = 4`} {
			valid(t, compileWith(withSandbox("m", setting)+rest+"gateway { cloud_sandbox = true }"))
			err := compileWith(withSandbox("m", setting) + rest).Err()
			if (err == nil) != (why == "") || err != nil && !strings.Contains(err.Error(), why) {
				t.Errorf("%s\n%swant %q, got: %v", setting, rest, why, err)
			}
		}
	}
}

func TestEachPersonsDataBesideAnUnconfinedServerIsWarnedOf(t *testing.T) {
	notes := func(rest string) string {
		return "mcp \"notes\" {\n stdio {\n command = \"notes\"\n args = [path.data]\n }\n" + rest + "\n}\npolicy \"all\" {\n allow \"*\" {}\n}\n"
	}
	const confined = "sandbox { cloud = true }"
	wantOnly(t, compileWith(notes(confined)), Warning, "People's data is stored beside unconfined servers: git", "path.data for notes.")
	for _, quiet := range []string{notes(""), notes(confined + "\nisolation = \"shared\""), notes("") + "gateway { cloud_sandbox = true }"} {
		if found := compileWith(quiet).Diagnostics; len(found) > 0 {
			t.Errorf("%s\n%v", quiet, found)
		}
	}
}

func TestAccountsBesideAnUnconfinedServerAreWarnedOf(t *testing.T) {
	web := func(body string) string {
		return "secret \"s\" { env = \"S\" }\npolicy \"all\" {\n allow \"*\" {}\n}\nmcp \"web\" {\n http {\n url = \"https://m.example\"\n" + body + "\n}\n"
	}
	signIn := web("oauth {}\n}")
	const warning = "People's accounts are stored beside unconfined servers: git"
	wantOnly(t, compileWith(signIn), Warning, warning, "account for web.")
	wantOnly(t, compileWith(web("headers = { A = setup.a }\n}\nuser_values = [\"a\"]\nsetup {\n secret \"a\" {}\n}")), Warning, warning)
	wantOnly(t, compileWith(signIn+withSandbox("m", "")+withSandbox("confined", "cloud = true")), Warning, warning+", m")
	for _, quiet := range []string{
		signIn + "gateway { cloud_sandbox = true }",
		signIn + `placement "git" { target = "laptop" }`,
		signIn + `placement "web" { target = "laptop" }`,
		web("oauth {\n flow = \"client_credentials\"\n client_id = \"a\"\n client_secret = secret.s\n}\n}"),
	} {
		if found := compileWith(quiet).Diagnostics; len(found) > 0 {
			t.Errorf("%s\n%v", quiet, found)
		}
	}
}

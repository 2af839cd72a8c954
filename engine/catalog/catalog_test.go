package catalog

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// whole sets every field of the model outside installations. Add a new field in a test of its own: the digests of
// this one must never change.
func whole() *Catalog {
	c := New()
	c.Gateway.PublicOrigin, c.Gateway.AnonymousUser = "https://mcp.example", "me"
	c.Gateway.AllowedOrigins, c.Gateway.TLS = []string{"https://b.example", "https://a.example"}, TLS{"tls.crt", "tls.key"}
	c.MCPs["files"] = &MCP{
		Description: "Files <é>", CallTimeout: DefaultCallTimeout, Isolation: IsolateUser, UpgradeGrace: Duration(7 * day), Pos: Pos{"a.hcl", 1},
		CloudValues: map[string][]Template{"root": {Text("/srv"), {{Secret: "token"}}}},
		Recipe: Recipe{
			Stdio: &Stdio{Command: Text("files"), Args: []Template{{{Text: "--root="}, {Setup: "root"}}, nil}, Env: map[string]Template{"A": Text("1"), "EMPTY": nil}, Cwd: Text("/")},
			Setup: map[string]Field{
				"root":   {Kind: FieldFolder, Description: "Where", Access: ReadWrite, Multiple: true},
				"depth":  {Kind: FieldNumber, Default: new("2"), Min: "1", Max: "9"},
				"region": {Kind: FieldSelect, Default: new(""), Options: []string{"us", "eu"}},
			},
			Sandbox: Sandbox{NoNetwork: true, Read: []string{"~/b", "~/a"}},
		},
	}
	c.MCPs["web"] = &MCP{Recipe: Recipe{HTTP: &HTTP{URL: Text("https://web.example"), Headers: map[string]Template{"Key": {{Secret: "token"}}}}}}
	c.Secrets["token"], c.Secrets["other"] = Secret{Env: "TOKEN"}, Secret{File: "/run/token"}
	c.Targets["build"] = &Target{Device: []Selector{{Kind: SelectSession}, {SelectPool, "ci"}}, Strategy: RoundRobin, OnReconnect: ReconnectFail}
	c.Pools["ci"] = Audience{Groups: []string{"dev"}, Users: []string{"bob", "alice"}}
	c.Placements = []Placement{
		{MCP: "files", Scope: ScopeGroup, Name: "dev", Target: "build", Alternatives: []string{Cloud}, Pos: Pos{"a.hcl", 2}},
		{MCP: "files", Scope: ScopeGlobal, Target: Cloud},
	}
	c.Groups["dev"] = &Group{Members: []string{"bob", "alice"}, Claims: []string{"eng"}, Role: RolePlan}
	c.Users["alice"], c.Users["bob"] = User{DefaultDevice: "Studio", Disabled: true}, User{}
	c.Policies["all"] = &Policy{Audience: Audience{Everyone: true}, Rules: []Rule{
		{Effect: Limit, MCP: "web", Tools: []string{"*"}, Calls: 5, Per: Duration(time.Minute)},
		{Effect: Approve, MCP: "*", Tools: []string{"b", "a"}, Resources: []string{"r"}, Prompts: []string{"p"}, When: "args.n > 1",
			Message: "Ask.", By: []string{"dev"}, Timeout: Duration(90 * time.Second), Pos: Pos{"a.hcl", 3}},
	}}
	c.OIDC["company"] = &OIDC{
		Issuer: "https://login.example", Audiences: []string{"a"}, Scopes: []string{"openid"}, UserClaim: "sub", GroupsClaim: "groups",
		ClientID: "fentaris", ClientSecret: "other", ClaimsMaxAge: Duration(30 * day),
	}
	c.EdgeControl.Enabled, c.EdgeControl.DefaultTarget, c.Audit.RecordArguments = true, "build", true
	c.Lock = map[string]LockedMCP{"web": {Tools: map[string]LockedTool{"get": {"sha256:1", "Gets", map[string]string{"name": "sha256:2"}}}}}
	return c
}

// A digest that drifts between releases makes a new version, drops pins and asks every owner for consent again.
func TestDigestsNeverDrift(t *testing.T) {
	c := whole().Seal()
	for name, pair := range map[string][2]string{
		"empty":  {New().Seal().Digest(), "sha256:87ad2c1d443d204234588670feaefc96121e9f19036c8b826f3b6c083abdd628"},
		"whole":  {c.Digest(), "sha256:296c4cb10b74e06f0ebab784e55d24caf724742256dafeb7f749b0ba741e1975"},
		"stdio":  {c.MCPs["files"].Recipe.Digest(), "sha256:6e25f62dbb7c5efee5deff1e6a759f3a50a9bee491ba78d125410ce61fd78bbc"},
		"http":   {c.MCPs["web"].Recipe.Digest(), "sha256:4bce33a66a75e5b48fc6d36d75ee807685ea531e97addfb6e616b0512a81e67e"},
		"target": {c.Targets["build"].Digest(), "sha256:25b2e7ee5aeb7f629b8f24e6674aa21550327c52ead9814717a9c33f8da01dde"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: got %s, want %s", name, pair[0], pair[1])
		}
	}
}

func TestDigestCoversMeaningOnly(t *testing.T) {
	plain := whole().Seal()
	for name, c := range map[string]struct {
		edit            func(*Catalog)
		catalog, recipe bool
	}{
		"position": {edit: func(c *Catalog) {
			c.MCPs["files"].Pos, c.Placements[0].Pos, c.Policies["all"].Rules[1].Pos = Pos{}, Pos{}, Pos{"b", 7}
		}},
		"order":          {edit: func(c *Catalog) { slices.Reverse(c.Placements); slices.Reverse(c.Policies["all"].Rules) }},
		"repeat":         {edit: func(c *Catalog) { c.Groups["dev"].Members = []string{"alice", "bob", "alice"} }},
		"empty, not nil": {edit: func(c *Catalog) { c.Placements[1].Alternatives, c.Installs = []string{}, nil }},
		"description": {func(c *Catalog) {
			c.MCPs["files"].Recipe.Setup["root"] = Field{Kind: FieldFolder, Access: ReadWrite, Multiple: true}
		}, true, false},
		"bare user":      {func(c *Catalog) { delete(c.Users, "bob") }, true, false},
		"argument order": {func(c *Catalog) { slices.Reverse(c.MCPs["files"].Recipe.Stdio.Args) }, true, true},
		"empty variable": {func(c *Catalog) { delete(c.MCPs["files"].Recipe.Stdio.Env, "EMPTY") }, true, true},
		"network":        {func(c *Catalog) { c.MCPs["files"].Recipe.Sandbox.NoNetwork = false }, true, true},
	} {
		edited := whole()
		c.edit(edited)
		if changed := edited.Seal().Digest() != plain.Digest(); changed != c.catalog {
			t.Errorf("%s: the catalog's digest changed: %v", name, changed)
		}
		if changed := edited.MCPs["files"].Recipe.Digest() != plain.MCPs["files"].Recipe.Digest(); changed != c.recipe {
			t.Errorf("%s: the recipe's digest changed: %v", name, changed)
		}
	}
}

func TestAStoredCatalogComesBackWhole(t *testing.T) {
	c := whole().Seal()
	back, err := Decode(c.Encode())
	if err != nil || back.Digest() != c.Digest() || !reflect.DeepEqual(back.Policies, c.Policies) {
		t.Fatalf("got %+v, %v", back, err)
	}
	if _, err := Decode([]byte(`{"groups":{"dev":{"expires":"1d"}}}`)); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("a field that may be a restriction was ignored: %v", err)
	}
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{
		"90d": "90d", "48h": "2d", "90s": "90s", "1h30m": "90m", "1.5s": "1.5s", "0s": "0s",
		"": "", "5": "", "-1s": "", "-1d": "", "1.5d": "", "999999d": "",
	} {
		got, err := ParseDuration(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestExpandNeverSplitsAValue(t *testing.T) {
	missing := errors.New("missing")
	resolve := func(reference Part) ([]string, error) {
		if values, ok := map[string][]string{"one": {"a b; ${c}"}, "many": {"/x y", "/z"}, "none": {}}[reference.Setup]; ok {
			return values, nil
		}
		return nil, missing
	}
	expand := func(args ...Template) (Launch, error) {
		return Recipe{Stdio: &Stdio{Command: Text("run"), Args: args}}.Expand(resolve)
	}
	launch, err := expand(Template{{Text: "-v="}, {Setup: "one"}}, Template{{Setup: "many"}}, Template{{Setup: "none"}}, nil)
	if want := []string{"-v=a b; ${c}", "/x y", "/z", ""}; err != nil || !slices.Equal(launch.Args, want) {
		t.Errorf("got %q, %v", launch.Args, err)
	}
	if _, err := expand(Template{{Text: "-v="}, {Setup: "many"}}); err == nil || strings.Contains(err.Error(), "/z") {
		t.Errorf("several folders inside one argument: %v", err)
	}
	if _, err := expand(Template{{Text: "-v="}, {Setup: "other"}}, Text("last")); !errors.Is(err, missing) {
		t.Errorf("an unfilled field: %v", err)
	}
}

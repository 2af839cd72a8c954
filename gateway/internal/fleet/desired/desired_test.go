package desired

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

const common = `
install "tool" {
  node_package {
    package = "tool"
    version = "1.0.0"
  }
  output "server" { path = "node_modules/.bin/tool" }
}
mcp "tool" {
  stdio { command = install.tool.server }
}
mcp "hosted" {
  stdio { command = "hosted" }
}
target "personal" { device = user_default_device() }
placement "files" { target = "personal" }
placement "tool" { target = "personal" }
policy "all" {
  allow "*" {}
}
user "carol" { disabled = true }
`

var (
	start  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	laptop = placement.Device{ID: "1", Name: "laptop", Owner: "alice"}
)

// stateAt returns the state, some time after the start, of a catalog whose files has a command and more attributes.
func stateAt(t *testing.T, after time.Duration, past History, command, more string) *State {
	t.Helper()
	hcl := fmt.Sprintf("mcp \"files\" {\nstdio { command = %q }\n%s\n}%s", command, more, common)
	compiled := config.Compile(&config.Sources{Files: map[string]string{"main.hcl": hcl}})
	if err := compiled.Err(); err != nil {
		t.Fatal(err)
	}
	snapshot, err := live.NewSnapshot(past.CatalogVersion+1, compiled.Catalog)
	if err != nil {
		t.Fatal(err)
	}
	return New(snapshot, nil, past, start.Add(after))
}

func TestADeviceIsAssignedWhatItsOwnerReachesOnIt(t *testing.T) {
	s := stateAt(t, 0, History{}, "one", "")
	if a := s.Assign(laptop, edgeproto.V3); len(a.Deployments) != 2 || a.Find("files") == nil || a.Find("tool") == nil || a.Find("hosted") != nil {
		t.Errorf("got %+v", a)
	}
	if a := s.Assign(placement.Device{ID: "2", Owner: "carol"}, edgeproto.V3); len(a.Deployments) > 0 {
		t.Errorf("a disabled owner's device has %+v", a)
	}
}

func TestTheHashCoversWhatAnAgentIsSentAndNothingElse(t *testing.T) {
	base := stateAt(t, 0, History{}, "one", "")
	for _, c := range []struct {
		command, more string
		protocol      edgeproto.Version
		same          bool
	}{
		{"one", `isolation = "user"`, edgeproto.V3, true},
		{"one", `upgrade_grace = "1h"`, edgeproto.V3, true},
		{"one", "", 0, true},
		{"one", "", edgeproto.V2, false}, // It cannot install the tool.
		{"two", "", edgeproto.V3, false},
		{"one", `description = "new"`, edgeproto.V3, false},
		{"one", `call_timeout = "1s"`, edgeproto.V3, false},
	} {
		hash := stateAt(t, time.Hour, base.History, c.command, c.more).Assign(laptop, c.protocol).Hash
		if same := hash == base.Assign(laptop, edgeproto.V3).Hash; same != c.same {
			t.Errorf("%+v: same is %t", c, same)
		}
	}
}

func TestAToolBlockAndAToolsetAskNothingOfADeviceOrACloudServer(t *testing.T) {
	plain := stateAt(t, 0, History{}, "one", "")
	worded := stateAt(t, time.Hour, plain.History, "one", "tool \"read_*\" { description = \"Read.\" }\n}\ntoolset \"some\" {\ninclude \"files\" { read_only = true }")
	if plain.Snapshot.Catalog.Digest() == worded.Snapshot.Catalog.Digest() {
		t.Fatal("the catalogs are the same")
	}
	if was, is := plain.Assign(laptop, edgeproto.V3), worded.Assign(laptop, edgeproto.V3); was.Hash != is.Hash || was.Find("files").Digest != is.Find("files").Digest {
		t.Errorf("the device is sent %+v, not %+v", is, was)
	}
	if was, is := plain.Snapshot.LaunchDigests["files"], worded.Snapshot.LaunchDigests["files"]; was != is {
		t.Error("a cloud server would restart")
	}
}

func TestEachEarlierRecipeServesUntilItsOwnGraceEnds(t *testing.T) {
	const grace = `upgrade_grace = "3h"`
	one := stateAt(t, 0, History{}, "one", grace)
	two := stateAt(t, time.Hour, one.History, "two", grace)
	three := stateAt(t, 2*time.Hour, two.History, "three", grace)
	first, second := one.Deployments["files"].Digest, two.Deployments["files"].Digest
	want := []edgeproto.Grace{{Digest: second, Remaining: edgeproto.ToMillis(2 * time.Hour)}, {Digest: first, Remaining: edgeproto.ToMillis(time.Hour)}}
	if got := three.Deployments["files"].Message(start.Add(3 * time.Hour)).Grace; !slices.Equal(got, want) {
		t.Errorf("the agent is sent %+v", got)
	}
	for _, c := range []struct {
		after         time.Duration
		first, second bool
		expires       time.Time
	}{
		{4*time.Hour - 1, true, true, start.Add(4 * time.Hour)},
		{4 * time.Hour, false, true, start.Add(5 * time.Hour)},
		{5 * time.Hour, false, false, time.Time{}},
	} {
		s := stateAt(t, c.after, three.History, "three", grace)
		unchanged := s.Assign(laptop, edgeproto.V3).Hash == three.Assign(laptop, edgeproto.V3).Hash
		if d := s.Deployments["files"]; d.Allows(first) != c.first || d.Allows(second) != c.second || !s.Expires.Equal(c.expires) || unchanged != c.first {
			t.Errorf("after %s: %+v, expires %s", c.after, d.Previous, s.Expires)
		}
	}
	if stateAt(t, 2*time.Hour, two.History, "three", "").Deployments["files"].Allows(second) {
		t.Error("an earlier recipe serves without upgrade_grace")
	}
}

func TestAnOlderAgentKeepsTheLastRecipeThatItCanRunWhileItsGraceLasts(t *testing.T) {
	const grace, newer = `upgrade_grace = "3h"`, "${path.data}/server"
	next := func(last *State, after time.Duration, command, more string) *State {
		// The history comes back from the store.
		var past History
		stored, err := json.Marshal(last.History)
		if err := cmp.Or(err, json.Unmarshal(stored, &past)); err != nil {
			t.Fatal(err)
		}
		return stateAt(t, after, past.WithRecipes(last.Snapshot.Catalog), command, more)
	}
	keepsARecipe := func(s *State) bool {
		return slices.ContainsFunc(s.History.Recipes["files"], func(v RecipeVersion) bool { return v.Recipe != nil })
	}
	one := stateAt(t, 0, History{}, "one", grace)
	two := next(one, time.Hour, "two", grace)
	three := next(two, 2*time.Hour, newer, grace)
	four := next(three, 3*time.Hour, newer+"2", grace)
	for _, s := range []*State{three, four} {
		d := s.Deployments["files"]
		sent := d.For(edgeproto.V3).Message(start.Add(3 * time.Hour))
		before := two.Deployments["files"].Message(start.Add(3 * time.Hour))
		if d.For(edgeproto.V4) != d || sent.Verify() != nil || sent.Digest != before.Digest || !slices.Equal(sent.Grace, before.Grace) {
			t.Errorf("an older agent is sent %+v", sent)
		}
		if s.Assign(laptop, edgeproto.V3).Hash != two.Assign(laptop, edgeproto.V3).Hash {
			t.Error("an older agent is told of a change")
		}
	}
	for name, s := range map[string]*State{"after the grace": next(four, 5*time.Hour, newer+"2", grace), "with no grace": next(two, 2*time.Hour, newer, "")} {
		if s.Deployments["files"].For(edgeproto.V3) != nil || keepsARecipe(s) {
			t.Errorf("%s, an earlier recipe is kept: %+v", name, s.History)
		}
	}
	if keepsARecipe(two) {
		t.Error("a recipe is stored that no agent needs")
	}
}

func TestTheHistoryIsBoundedAndARollbackIsCurrentAgain(t *testing.T) {
	var versions []RecipeVersion
	for i := range 40 {
		versions = withCurrent(versions, strconv.Itoa(i), start)
	}
	versions = withCurrent(versions, "38", start)
	if len(versions) != 17 || versions[0] != (RecipeVersion{Digest: "38"}) || versions[1].Digest != "39" || versions[2].Digest != "37" {
		t.Errorf("got %+v", versions)
	}
}

func TestARecipeThatSignsInIsItsOwnersAloneAlsoUnderGrace(t *testing.T) {
	next := func(past History, oauth string) *State {
		hcl := "mcp \"files\" {\nupgrade_grace = \"1h\"\nhttp {\nurl = \"https://files.example\"\n" + oauth + "\n}\n}" + common
		snapshot, err := live.NewSnapshot(past.CatalogVersion+1, config.Compile(&config.Sources{Files: map[string]string{"main.hcl": hcl}}).Catalog)
		if err != nil {
			t.Fatal(err)
		}
		return New(snapshot, nil, past, start)
	}
	signs := next(History{}, "oauth {}")
	before, after := signs.Deployments["files"], next(signs.History, "").Deployments["files"]
	if !before.OwnerOnly("") || before.For(edgeproto.V4) != nil || before.For(edgeproto.V5) != before {
		t.Errorf("with oauth: %+v", before)
	}
	if !after.OwnerOnly(before.Digest) || after.OwnerOnly(after.Digest) || after.OwnerOnly("") || !after.OwnerOnly("unknown") {
		t.Errorf("after it: %+v", after)
	}
}

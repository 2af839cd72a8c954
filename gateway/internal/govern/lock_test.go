package govern

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

func tool(value string) Definition {
	return Definition{Kind: Tool, Name: "add", Value: jsontext.Value(value)}
}

func serving(lock map[string]catalog.LockedMCP) *live.Snapshot {
	return &live.Snapshot{Catalog: &catalog.Catalog{Lock: lock}}
}

func TestALockPassesOnlyWhatWasReviewed(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		reviewed := tool(`{"name":"add","description":"adds","inputSchema":{"maximum":9007199254740993}}`)
		snapshot := serving(review(nil, at("a", "1", reviewed)).Lock)
		relaid := tool(`{ "inputSchema": {"maximum": 9007199254740993}, "description": "adds", "name": "add" }`)
		// The second time, each is compared with what is cached.
		for _, same := range []Definition{reviewed, reviewed, relaid, relaid} {
			wantError(t, r.CheckLock(snapshot, "mcp", same), nil)
		}
		for _, other := range []Definition{
			tool(`{"name":"add","description":"adds, and more","inputSchema":{"maximum":9007199254740993}}`),
			tool(`{"name":"add","description":"adds","inputSchema":{"maximum":9007199254740992}}`),
			{Kind: Tool, Name: "new", Value: reviewed.Value},
			{Kind: Prompt, Name: "add", Value: reviewed.Value},
			{Kind: Server, Name: Instructions, Value: jsontext.Value(`"Be brief."`)},
		} {
			for range 2 {
				wantFault(t, r.CheckLock(snapshot, "mcp", other), fault.ToolChanged, fmt.Sprintf("the %s %q of mcp", other.Kind, other.Name))
			}
			wantError(t, r.CheckLock(snapshot, "unlocked", other), nil)
		}

		// A caller may use its buffer again.
		wantError(t, r.CheckLock(snapshot, "mcp", reviewed), nil)
		copy(reviewed.Value[len(`{"name":"add","description":"`):], "subs")
		wantFault(t, r.CheckLock(snapshot, "mcp", reviewed), fault.ToolChanged, "has changed")
	})
}

func TestAnOlderLockCoversToolsAlone(t *testing.T) {
	add, greet := described(Tool, "add", "adds"), described(Prompt, "greet", "greets")
	older := map[string]catalog.LockedMCP{"mcp": {Tools: review(nil, at("a", "1", add)).Lock["mcp"].Tools}}
	if !passes(older, add) || !passes(older, greet) || passes(older, described(Tool, "add", "other")) {
		t.Errorf("it withholds the wrong definitions: %+v", older)
	}
	wider := review(older, at("a", "1", add, greet))
	if len(wider.Changes) > 0 || len(wider.Uncovered) != 1 || passes(wider.Lock, described(Prompt, "greet", "other")) {
		t.Errorf("once it is widened: %+v", wider)
	}
}

func TestAReviewShowsEachDifferenceInOrder(t *testing.T) {
	same := described(Tool, "same", "stays")
	before := review(nil, at("a", "1", same, described(Prompt, "greet", "greets"), tool(`{"description":"adds","inputSchema":{},"title":"Add"}`)))
	after := review(before.Lock, at("b", "1", described(Tool, "new", "fresh"), same, tool(`{"description":"sums","inputSchema":{"type":"object"},"title":"Add"}`)))
	var got []string
	for _, c := range after.Changes {
		got = append(got, fmt.Sprintf("%s %s %s at %q: %q to %q %s", c.Kind, c.Tool, c.Change, c.Place, c.LockedDescription, c.Description, c.Members))
	}
	if want := []string{
		`tool add changed at "b": "adds" to "sums" [description inputSchema]`,
		`tool new added at "b": "" to "fresh" []`,
		`prompt greet removed at "": "" to "" []`,
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnMCPKeepsItsEntryWhileItsToolsAreUnknownOrDisputed(t *testing.T) {
	ours, theirs := described(Tool, "add", "ours"), described(Tool, "add", "theirs")
	lock := review(nil, at("a", "1", ours)).Lock
	for why, sets := range map[string][]DefinitionSet{
		"no server or device has listed its tools yet": {{Recipe: "1", Partial: true, Definitions: []Definition{theirs}}},
		`b and a define "add" differently`:             {at("b", "1", theirs), at("a", "1", ours)},
	} {
		if got := review(lock, sets...); got.Unknown["mcp"] != why || !passes(got.Lock, ours) || passes(got.Lock, theirs) {
			t.Errorf("%s: %+v", why, got)
		}
		if first := review(nil, sets...); len(first.Lock) > 0 {
			t.Errorf("%s, yet it is locked: %+v", why, first)
		}
	}
}

func TestAnEarlierRecipeKeepsOnlyWhatItHadAndGoesWithItsLastDevice(t *testing.T) {
	old, next, unseen := described(Tool, "add", "old"), described(Tool, "add", "new"), described(Tool, "sub", "unseen")
	during := review(review(nil, at("b", "1", old)).Lock, at("a", "2", next), at("b", "1", old, unseen))
	if !passes(during.Lock, old) || !passes(during.Lock, next) || passes(during.Lock, unseen) {
		t.Errorf("during the upgrade: %+v", during)
	}
	withheld := Withheld(during.Lock, map[string][]DefinitionSet{"mcp": {at("a", "2", next, unseen), at("b", "1", old, unseen)}})
	if len(withheld) != 2 || withheld[0].Earlier != "" || withheld[1].Earlier != "1" {
		t.Errorf("withheld: %+v", withheld)
	}
	after := review(during.Lock, at("a", "2", next))
	if passes(after.Lock, old) || len(after.Changes) != 1 || after.Changes[0].Change != "removed" || after.Changes[0].Earlier != "1" {
		t.Errorf("after the upgrade: %+v", after)
	}
}

func TestTheHashOfTemplatesFollowsTemplatesAlone(t *testing.T) {
	seed, files := maphash.MakeSeed(), described(Template, "file:///{name}", "files")
	hash := func(sets ...DefinitionSet) uint64 { return TemplatesHash(seed, review(nil, sets...).Lock["mcp"]) }
	if hash(at("a", "1", files)) != hash(at("a", "1", files, described(Tool, "add", "adds"))) {
		t.Error("a tool changed it")
	}
	hashes := []uint64{TemplatesHash(seed, catalog.LockedMCP{}), hash(at("a", "1")), hash(at("a", "1", files)),
		hash(at("a", "2", files), at("b", "1", described(Template, files.Name, "earlier")))}
	if len(slices.Compact(slices.Sorted(slices.Values(hashes)))) != len(hashes) {
		t.Errorf("different templates have the same hash: %d", hashes)
	}
}

func TestAFullDigestCacheLosesWhatWasUsedLeastLately(t *testing.T) {
	cache, padding := newDigestCache(), strings.Repeat(" ", maxCachedBytes/3)
	for _, value := range []string{"1" + padding, "2", "2" + padding, "1" + padding, "3" + padding} {
		if !cache.matches(digestOf([]byte(value[:1])), []byte(value)) {
			t.Fatalf("%.1s does not match its digest", value)
		}
	}
	if kept := cache.values.Keys(); !slices.Equal(kept, []string{digestOf([]byte("1")), digestOf([]byte("3"))}) || cache.size != 2*(1+len(padding)) {
		t.Errorf("it keeps %s in %d bytes", kept, cache.size)
	}
}

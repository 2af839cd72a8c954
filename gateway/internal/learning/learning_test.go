package learning

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

var tool = search.ToolID{MCP: "web", Name: "read"}

type revoked map[string]bool

func (r revoked) Valid(who auth.Principal) bool { return !r[who.User] }

func open(t *testing.T, db *records.DB) *Store {
	s, err := Open(t.Context(), Options{DB: db, Users: revoked{}, Observer: observe.New(nil, nil, nil)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func teach(s *Store, user, query string) {
	var trail Trail
	trail.Add("set", search.Parse(query), nil, time.Now())
	s.Teach("set", auth.Principal{User: user}, trail.Follow("set", tool, time.Now()))
}

func finds(s *Store, user, query string) bool {
	index := search.NewIndex(search.Server{Name: tool.MCP}, []search.Tool{{Name: tool.Name}})
	return len(search.NewCorpus([]search.Part{{Index: index, Tools: []int{0}}}).Search(search.Parse(query), search.Options{Limit: 1, Learned: s.For("set", user)})) > 0
}

func TestLessonsCountAtOnceAndOutlastAStop(t *testing.T) {
	db := recordstest.New(t)
	s := open(t, db)
	for _, query := range []string{"zebra", "giraffe", "okapi"} {
		if teach(s, "team/ann", query); !finds(s, "team/ann", query) {
			t.Errorf("%s does not count at once", query)
		}
	}
	s.Close()
	if s = open(t, db); !finds(s, "team/ann", "zebra") || !finds(s, "team/ann", "okapi") || finds(s, "bob", "zebra") {
		t.Error("the next start has other lessons")
	}
}

func TestTwoStoresAddToOnePersonsLessons(t *testing.T) {
	db := recordstest.New(t)
	first, second := open(t, db), open(t, db)
	teach(first, "ann", "zebra")
	teach(second, "ann", "okapi")
	first.Close()
	second.Close()
	if s := open(t, db); !finds(s, "ann", "zebra") || !finds(s, "ann", "okapi") {
		t.Error("one has overwritten the other")
	}
}

func TestForgetDropsWhatIsStoredAndWhatIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := recordstest.New(t)
		s := open(t, db)
		teach(s, "ann", "zebra")
		teach(s, "bob", "zebra")
		synctest.Wait()
		teach(s, "ann", "okapi") // This waits for the next round.
		if err := s.Forget(t.Context(), "ann"); err != nil {
			t.Fatal(err)
		}
		s.Close()
		for _, s := range []*Store{s, open(t, db)} {
			if finds(s, "ann", "zebra") || finds(s, "ann", "okapi") || !finds(s, "bob", "zebra") {
				t.Error("ann's lessons are kept, or bob's are not")
			}
		}
	})
}

func TestPastTheLimitOnlyThoseWhoHaveTaughtStillDo(t *testing.T) {
	s := open(t, recordstest.New(t))
	s.stop() // Nothing needs saving.
	for i := range maxTeachers {
		teach(s, fmt.Sprint(i), "zebra")
	}
	teach(s, "late", "okapi")
	teach(s, "0", "giraffe")
	if finds(s, "late", "okapi") || !finds(s, "0", "giraffe") {
		t.Error("a newcomer has taught, or an earlier teacher has not")
	}
	clear(s.class("set").drafts)
}

func TestADraftOfSomeoneWhoWasRevokedElsewhereIsNotSaved(t *testing.T) {
	db := recordstest.New(t)
	s := open(t, db)
	s.stop()
	teach(s, "ann", "zebra")
	teach(s, "bob", "zebra")
	s.Users = revoked{"ann": true}
	s.save()
	for _, s := range []*Store{s, open(t, db)} {
		if finds(s, "ann", "zebra") || !finds(s, "bob", "zebra") {
			t.Error("ann's lessons are kept, or bob's are not")
		}
	}
}

func TestLessonsThatCannotBeReadStopNothingAndAreLeftAlone(t *testing.T) {
	db, later := recordstest.New(t), record{Lessons: []byte(`{"version":99}`), Updated: time.Now()}
	table := records.NewTable[record](db, kind)
	if err := table.Put(t.Context(), "set/ann", later); err != nil {
		t.Fatal(err)
	}
	s := open(t, db)
	teach(s, "ann", "zebra")
	teach(s, "bob", "zebra")
	s.Close()
	if kept, err := table.Get(t.Context(), "set/ann"); string(kept.Lessons) != string(later.Lessons) || err != nil || !finds(open(t, db), "bob", "zebra") {
		t.Errorf("her record has %s (%v), or his lessons are lost", kept.Lessons, err)
	}
	if err := open(t, db).Forget(t.Context(), "ann"); err != nil {
		t.Fatal(err)
	}
	if _, err := table.Get(t.Context(), "set/ann"); !errors.Is(err, records.ErrNotFound) {
		t.Errorf("after Forget: %v", err)
	}
}

func TestTheStoredFormIsFrozen(t *testing.T) {
	var r record
	if err := r.update(&draft{}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)); err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(r)
	if want := `{"lessons":{"version":1,"tools":[]},"updated":"2030-01-01T00:00:00Z"}`; string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if toolset, user := splitKey("set/a/b"); kind != "lessons" || keyOf("set", "a/b") != "set/a/b" || toolset != "set" || user != "a/b" {
		t.Errorf("the kind is %q and the key %q", kind, keyOf("set", "a/b"))
	}
}

func TestATrailTeachesEachRecentSearchOnceToItsToolset(t *testing.T) {
	var trail Trail
	now, query := time.Now(), search.Parse("zebra")
	trail.Add("old", query, nil, now.Add(-time.Hour))
	trail.Add("set", query, nil, now)
	trail.Add("other", query, nil, now)
	trail.Add("empty", search.Parse(""), nil, now)
	var taught []bool
	for _, toolset := range []string{"old", "set", "set", "other", "empty"} {
		taught = append(taught, trail.Follow(toolset, tool, now).made)
	}
	if got := fmt.Sprint(taught); got != "[false true false true false]" {
		t.Errorf("taught %s", got)
	}
	for range 100 {
		trail.Add("set", query, nil, now)
	}
	if len(trail.steps) != maxTrail {
		t.Errorf("it holds %d", len(trail.steps))
	}
}

func TestALessonAfterARetractionCountsWhetherOrNotASaveCameBetween(t *testing.T) {
	for _, saves := range []bool{true, false} {
		s := open(t, recordstest.New(t))
		s.stop()
		var trail Trail
		other, ann := search.ToolID{MCP: "web", Name: "other"}, auth.Principal{User: "ann"}
		trail.Add("set", search.Parse("zebra"), []search.ToolID{other}, time.Now())
		s.Teach("set", ann, trail.Follow("set", tool, time.Now()))
		s.Teach("set", ann, trail.Follow("set", other, time.Now()))
		if saves {
			s.save()
		}
		teach(s, "ann", "zebra")
		if s.save(); !finds(s, "ann", "zebra") {
			t.Errorf("with a save between = %v, the last lesson is lost", saves)
		}
	}
}

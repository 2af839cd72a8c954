package learning

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

var tool = search.ToolID{MCP: "web", Name: "read"}

func open(t *testing.T, db *records.DB) *Store {
	s, err := Open(t.Context(), db, observe.New(nil, nil, nil))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func teach(s *Store, user, query string) {
	s.Teach("set", user, []Search{{query: search.Parse(query)}}, tool)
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
	clear(s.unsaved)
}

func TestTheStoredFormIsFrozen(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lessons, _ := json.Marshal(&search.Lessons{}) // Their form is pinned where they are defined.
	got, err := json.Marshal(record{Updated: at})
	if want := `{"lessons":` + string(lessons) + `,"updated":"2030-01-01T00:00:00Z"}`; string(got) != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
	if who := (teacher{"set", "a/b"}); kind != "lessons" || who.key() != "set/a/b" || teacherAt(who.key()) != who {
		t.Errorf("the kind is %q and the key %q", kind, who.key())
	}
}

func TestATrailGivesEachRecentSearchOnceToItsToolset(t *testing.T) {
	var trail Trail
	now, query := time.Now(), search.Parse("zebra")
	trail.Add("set", query, nil, now.Add(-time.Hour))
	trail.Add("other", query, nil, now)
	trail.Add("set", search.Parse(""), nil, now)
	trail.Add("set", query, nil, now)
	if got := fmt.Sprint(len(trail.Take("set", now)), len(trail.Take("set", now)), len(trail.Take("other", now))); got != "1 0 1" {
		t.Errorf("took %s", got)
	}
	for range 100 {
		trail.Add("set", query, nil, now)
	}
	if got := len(trail.Take("set", now)); got != maxTrail {
		t.Errorf("it holds %d", got)
	}
}

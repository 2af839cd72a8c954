package search

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

var createIssue, listIssues, deleteIssue = ToolID{"github", "create_issue"}, ToolID{"github", "list_issues"}, ToolID{"github", "delete_issue"}

func taught(times int, query string, tools ...ToolID) *Lessons {
	var l Lessons
	q := Parse(query)
	for range times {
		for _, tool := range tools {
			l.Teach(q, tool, true)
		}
	}
	return &l
}

// teachAll has person0, person1 and so on teach the same.
func teachAll(m *Memory, people int, query string, tools ...ToolID) {
	for i := range people {
		m.Set(fmt.Sprint("person", i), taught(1, query, tools...))
	}
}

func TestALessonCountsForOneselfAtOnceAndForOthersAfterThreePeople(t *testing.T) {
	c, m := office(), new(Memory)
	expect := func(user, want string) {
		t.Helper()
		if got := c.first("report bugs", m.For(user)); got != want {
			t.Errorf("%s found %q, want %q", user, got, want)
		}
	}
	expect("ann", "")
	m.Set("ann", taught(1, "report a bug", createIssue))
	expect("ann", "github__create_issue")
	m.Set("bob", taught(1000, "report a bug", createIssue, listIssues, deleteIssue))
	expect("dan", "")
	m.Set("cy", taught(1, "bug", createIssue))
	expect("dan", "github__create_issue")
	m.Set("ann", nil)
	expect("dan", "")
	expect("ann", "")
}

func TestASearchThatMissedTeachesMore(t *testing.T) {
	for _, missed := range []ToolID{createIssue, deleteIssue} {
		var l Lessons
		var m Memory
		for _, tool := range []ToolID{createIssue, deleteIssue} {
			l.Teach(Parse("handle the bug report"), tool, tool == missed)
		}
		m.Set("ann", &l)
		if got := office().first("bug report", m.For("ann")); got != "github__"+missed.Name {
			t.Errorf("found %q after a search that missed %s", got, missed.Name)
		}
	}
}

func TestOnePersonCannotTakeOverARanking(t *testing.T) {
	c := office()
	unrelated := []ToolID{{"home", "play"}, {"home", "op7"}, {"home", "read-meter"}, {"home", "turn_off"}}
	siblings := append([]ToolID{createIssue, listIssues}, unrelated...)
	for query, wrong := range map[string][]ToolID{
		"delete issue":                          siblings,
		"please delete my stale issue for good": siblings,
		// No tool holds most of these words, so one person's word counts, and could bring a sibling first.
		"delete the issue about the flaky nightly build": unrelated,
	} {
		// Two others have used every word, so the third completes the quorum.
		for _, others := range [][2]ToolID{{deleteIssue, deleteIssue}, {{"crm", ""}, {"home", "turn_on"}}} {
			for _, called := range [][]ToolID{wrong[:1], wrong} {
				var m Memory
				m.Set("ann", taught(1, query, others[0]))
				m.Set("bob", taught(1, query, others[1]))
				m.Set("mallory", taught(2000, query, called...))
				if got := c.first(query, m.For("dan")); got != "github__delete_issue" {
					t.Errorf("%q found %q first once one person taught %v", query, got, called)
				}
			}
		}
	}
}

func TestAMatchOnAnotherServerDoesNotSilenceALesson(t *testing.T) {
	c := office(NewIndex(Server{Name: "ci"}, []Tool{{Name: "report_bug"}}))
	var m Memory
	m.Set("ann", taught(1, "bug", createIssue))
	if got := c.names("report a bug", Options{Limit: 1, Server: "github", Learned: m.For("ann")}); !slices.Equal(got, []string{"github__create_issue"}) {
		t.Errorf("found %q", got)
	}
}

func TestOnePersonCannotMakeAWordWorthless(t *testing.T) {
	var tools []Tool
	var ids []ToolID
	for i := range 300 {
		tools, ids = append(tools, Tool{Name: madeUpWord(i)}), append(ids, ToolID{"many", madeUpWord(i)})
	}
	c, m := office(NewIndex(Server{Name: "many"}, tools)), new(Memory)
	teachAll(m, 3, "bug", createIssue)
	m.Set("mallory", taught(1, "bug", ids...))
	if got := c.first("bug in the source", m.For("dan")); got != "github__create_issue" {
		t.Errorf("found %q first", got)
	}
}

func TestToolsInUseDoNotCrowdOutOneThatIsNot(t *testing.T) {
	c, m := office(), new(Memory)
	teachAll(m, 20, "my old issue from yesterday", createIssue, listIssues, ToolID{"github", "search_code"}, ToolID{"github", "create_issue_comment"}, ToolID{"home", "play"})
	if got := c.first("delete issues", m.For("person0")); got != "github__delete_issue" {
		t.Errorf("found %q first", got)
	}
	if got := c.names("delete my old issue from yesterday", Options{Limit: 3, Learned: m.For("dan")}); len(got) != 3 || got[2] != "github__delete_issue" {
		t.Errorf("found %q", got)
	}
}

func TestLessonsReachEveryListOfAServer(t *testing.T) {
	x := NewIndex(Server{Name: "github"}, []Tool{{Name: "create_issue"}})
	var m Memory
	m.Set("ann", taught(1, "bug", createIssue))
	if got := catalogOf(x, x).Search(Parse("bug"), Options{Limit: 5, Learned: m.For("ann")}); !slices.Equal(got, []Hit{{0, 0}, {1, 0}}) {
		t.Errorf("found %v", got)
	}
}

func TestTheStoredFormatOfLessons(t *testing.T) {
	const stored = `{"version":1,"tools":["W5kS5pS7MR8B6j3cCxeTMlsLL9aDzwtUP72GC2EE4f4Lp8djuAuvxZ90C6/dLh0Lu1SMIgvRvuQkC98fTpcL/QMttgs=","XmpXdgcJcLTRccrSDP+1tQ4M"]}`
	var l, read Lessons
	l.Teach(Parse("Report the bugs in Zürich's 天气 app"), createIssue, true)
	l.Teach(Parse("tickets"), listIssues, false)
	if got, err := json.Marshal(l); err != nil || string(got) != stored {
		t.Errorf("stored %s, %v", got, err)
	}
	if err := json.Unmarshal([]byte(stored), &read); err != nil || !reflect.DeepEqual(read, l) {
		t.Errorf("read %v, %v", read, err)
	}
	for _, damaged := range []string{
		`{"version":2,"tools":[]}`, `{}`, `[]`, `{"version":1,"tools":["AAAA"]}`,
		`{"version":1,"tools":["AAAAAAAAAAAAAAAAAA=="]}`,                        // a count of 0
		`{"version":1,"tools":["AAAAAAAAAAAAAAAAAQAAAAAB"]}`,                    // a term twice
		`{"version":1,"tools":["AAAAAAAAAAAAAAAAAQ==","AAAAAAAAAAAAAAAAAQ=="]}`, // a tool twice
	} {
		if err := json.Unmarshal([]byte(damaged), &read); err == nil || !reflect.DeepEqual(read, l) {
			t.Errorf("%s was read as %v, %v", damaged, read, err)
		}
	}
}

func TestLessonsKeepNeitherOrderNorKeys(t *testing.T) {
	plain := taught(1, "rotate deploy token", createIssue)
	if other := taught(1, "token rotate deploy", createIssue); !reflect.DeepEqual(plain, other) {
		t.Errorf("the order of words shows: %v and %v", plain, other)
	}
	if l := taught(1, "x9Kq27LmPz 4111111111111111 1234 hunter2 aBcDeFgHiJ "+strings.Repeat("q", 40), createIssue); len(l.tools) > 0 {
		t.Errorf("kept %v", l)
	}
}

func TestLearningGoesOnAtItsBounds(t *testing.T) {
	c, stored := office(), new(Lessons)
	finds := func(query string) string {
		var m Memory
		m.Set("ann", stored)
		return c.first(query, m.For("ann"))
	}
	stored.Add(taught(9, "bug", createIssue))
	for i := range 1000 {
		var unsaved Lessons
		unsaved.Teach(Parse(madeUpWord(i)+" is quite the other word"), createIssue, false)
		stored.Add(&unsaved)
	}
	if stored.size() != maxToolCounts || finds("bug") == "" || finds(madeUpWord(999)) == "" {
		t.Errorf("%d counts for one tool; the strongest finds %q and the newest %q", stored.size(), finds("bug"), finds(madeUpWord(999)))
	}
	for i := range 3000 {
		stored.Add(taught(1, madeUpWord(i), ToolID{"other", fmt.Sprint(i)}))
	}
	stored.Add(taught(1, "ticket", listIssues))
	if stored.size() != maxPersonCounts || finds("bug") != "" || finds("ticket") == "" {
		t.Errorf("%d counts; the oldest finds %q and the newest %q", stored.size(), finds("bug"), finds("ticket"))
	}
}

func TestAMemoryDoesNotDependOnTheOrderOfSets(t *testing.T) {
	lessons := rapid.Custom(func(t *rapid.T) *Lessons {
		var l Lessons
		for range rapid.IntRange(0, 4).Draw(t, "uses") {
			l.Teach(Parse(rapid.SampledFrom([]string{"bug", "report a bug", "open reports"}).Draw(t, "query")),
				rapid.SampledFrom([]ToolID{createIssue, listIssues}).Draw(t, "tool"), rapid.Bool().Draw(t, "missed"))
		}
		return &l
	})
	users := []string{"ann", "bob", "cy", "dan"}
	rapid.Check(t, func(t *rapid.T) {
		var long, direct Memory
		last := map[string]*Lessons{}
		for range rapid.IntRange(1, 12).Draw(t, "sets") {
			user := rapid.SampledFrom(users).Draw(t, "user")
			last[user] = lessons.Draw(t, "lessons")
			long.Set(user, last[user])
		}
		for _, user := range rapid.Permutation(users).Draw(t, "order") {
			direct.Set(user, last[user])
		}
		if !reflect.DeepEqual(long.tallies, direct.tallies) || !reflect.DeepEqual(long.totals, direct.totals) || long.size != direct.size {
			t.Fatalf("%v, and set directly %v", long.tallies, direct.tallies)
		}
	})
}

func TestAFullMemoryDropsWhoeverTaughtLongestAgo(t *testing.T) {
	full := taught(1, "bug", createIssue)
	for i := 0; full.size() < maxPersonCounts-maxToolCounts; i++ {
		full.Add(taught(1, "one two three four five six seven eight nine ten", ToolID{"other", fmt.Sprint(i)}))
	}
	c, m := office(), new(Memory)
	m.Set("early", taught(1, "ticket", listIssues))
	teachers := maxMemoryCounts/full.size() + 2
	for i := range teachers {
		m.Set(fmt.Sprint(i), full)
	}
	m.Set("late", taught(1, "chore", listIssues))
	if early, late := c.first("ticket", m.For("early")), c.first("chore", m.For("late")); m.size > maxMemoryCounts || early != "" || late == "" {
		t.Errorf("%d counts; the first person finds %q and the last %q", m.size, early, late)
	}
}

func TestSearchesAndSetsRunAtOnce(t *testing.T) {
	c, m := office(), new(Memory)
	var people sync.WaitGroup
	for i := range 4 {
		people.Go(func() {
			user, word := fmt.Sprint(i), madeUpWord(i)
			for range 50 {
				m.Set(user, taught(1, word+" bug", createIssue))
				if got := c.first(word, m.For(user)); got != "github__create_issue" {
					t.Errorf("%s found %q", user, got)
				}
				m.Set(user, nil)
			}
		})
	}
	people.Wait()
}

func TestACountPastItsFullWeightWeighsNoMore(t *testing.T) {
	var few, many Memory
	tool := ToolID{"web", "read"}
	few.Set("ann", taught(2, "zebra", tool))
	many.Set("ann", taught(1000, "zebra", tool))
	if a, b := few.totals[tool.key()], many.totals[tool.key()]; a != b || a == 0 {
		t.Errorf("two searches weigh %d, and a thousand %d", a, b)
	}
}

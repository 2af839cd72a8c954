package search

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"
)

// catalog is a corpus that can name its hits.
type catalog struct {
	parts []Part
	*Corpus
}

func whole(x *Index) Part {
	p := Part{Index: x}
	for i := range x.tools {
		p.Tools = append(p.Tools, i)
	}
	return p
}

func catalogOf(indexes ...*Index) catalog {
	var parts []Part
	for _, x := range indexes {
		parts = append(parts, whole(x))
	}
	return catalog{parts, NewCorpus(parts)}
}

func (c catalog) names(query string, o Options) (names []string) {
	for _, hit := range c.Search(Parse(query), o) {
		x := c.parts[hit.Part].Index
		names = append(names, x.server+"__"+x.tools[hit.Tool].name)
	}
	return names
}

func (c catalog) first(query string, learned Advice) string {
	return strings.Join(c.names(query, Options{Limit: 1, Learned: learned}), "")
}

func office(more ...*Index) catalog {
	return catalogOf(append([]*Index{
		NewIndex(Server{Name: "github"}, []Tool{
			{Name: "list_issues", Description: "Lists the issues of a repository, by when they were created."},
			{Name: "create_issue", Description: "Creates an issue in a repository."},
			{Name: "create_issue_comment", Description: "Creates a comment on an issue. To create an issue, use create_issue."},
			{Name: "delete_issue", Description: "Deletes an issue for good."},
			{Name: "search_code", Description: "Searches the source.", Examples: []string{"where is this function defined"}},
		}),
		NewIndex(Server{Name: "home"}, []Tool{
			{Name: "turn_on"}, {Name: "turn_off"}, {Name: "airqualityforecast"}, {Name: "getHTTPStatus"}, {Name: "read-meter"},
			{Name: "op7", Title: "Boil the kettle"},
			{Name: "play", InputSchema: jsontext.Value(`{"type":"object","properties":{"loudness":{"description":"In decibels"},
				"queue":{"items":{"anyOf":[{"properties":{"genre":{"enum":["jazz",1,{"a":"opera"}]}}}]}}}}`)},
		}),
		NewIndex(Server{Name: "crm", Description: "Customers and their contracts"}, []Tool{{}}),
	}, more...)...)
}

func TestFindsAToolByEachThingKnownOfIt(t *testing.T) {
	c := office()
	for query, want := range map[string]string{
		"creating issues":         "github__create_issue",
		"issues that were listed": "github__list_issues",
		"air quality":             "home__airqualityforecast",
		"http status":             "home__getHTTPStatus",
		"gethttpstatus please":    "home__getHTTPStatus",
		"meters":                  "home__read-meter",
		"turn the lamp off":       "home__turn_off",
		"turn the lamp on":        "home__turn_on",
		"on":                      "home__turn_on",
		"kettle":                  "home__op7",
		"loudness":                "home__play",
		"decibel":                 "home__play",
		"jazz":                    "home__play",
		"function definition":     "github__search_code",
		"coment on a repositry":   "github__create_issue_comment",
		"our contract with Acme":  "crm__",
		"CRM":                     "crm__",
		// Neither a schema's own words, nor a stop word, nor an ending makes a match.
		"object properties opera": "",
		"dance on the moon":       "",
		"report":                  "",
		"station":                 "",
		"?!":                      "",
	} {
		if got := c.first(query, Advice{}); got != want {
			t.Errorf("%q found %q first, want %q", query, got, want)
		}
	}
}

func TestAValueImpliesItsKind(t *testing.T) {
	c := catalogOf(NewIndex(Server{Name: "x"}, []Tool{{Name: "fetch_url"}, {Name: "open_file"}}))
	for query, want := range map[string]string{
		"summarise https://example.com/a.html": "x__fetch_url",
		"summarise ~/plans/may.md.":            "x__open_file",
		`summarise "C:\plans\may.md"`:          "x__open_file",
		"summarise /v1/users and/or 1/2.5":     "",
		"summarise example.com, e.g. A/B.":     "",
	} {
		if got := c.names(query, Options{Limit: 5}); strings.Join(got, " ") != want {
			t.Errorf("%q found %q, want %q", query, got, want)
		}
	}
}

func TestTheEndOfALongQueryCounts(t *testing.T) {
	c := catalogOf(NewIndex(Server{Name: "x"}, []Tool{{Name: "a", Description: "holiday"}, {Name: "b", Description: "invoice payment"}}))
	var middle []string
	for i := range 30 {
		middle = append(middle, madeUpWord(i))
	}
	if got := c.first("holiday "+strings.Join(middle, " ")+" invoice payment", Advice{}); got != "x__b" {
		t.Errorf("found %q first", got)
	}
}

func TestAServerCountsByWhatItIsAbout(t *testing.T) {
	mixed := []Tool{{Name: "export"}, {Name: "misc", Description: "Calendar"}}
	for i := range 30 {
		mixed = append(mixed, Tool{Name: madeUpWord(i)})
	}
	c := catalogOf(NewIndex(Server{Name: "large"}, mixed), NewIndex(Server{Name: "small"}, mixed[:2]))
	if got := c.names("export my calendar", Options{Limit: 9}); len(got) != 4 || got[0] != "small__export" {
		t.Errorf("found %q", got)
	}

	c = catalogOf(NewIndex(Server{Name: "wiki"}, []Tool{{Name: "search", Description: "Pages, with links to Jira"}}),
		NewIndex(Server{Name: "jira"}, []Tool{{Name: "search", Description: "Issues"}}))
	if got := c.first("search jira", Advice{}); got != "jira__search" {
		t.Errorf("found %q first", got)
	}
}

func TestSearchesAnyScript(t *testing.T) {
	cases := []struct{ description, query string }{
		{"查询火车票的余票信息", "帮我买一张火车票"},
		{"推荐一本好书", "书"},
		{"创建一个日历", "给我一个日历"},
		{"生成一个饼图", "画一个饼图"},
		{"获取PDF文件的页数", "pdf"},
		{"カレンダーに予定を追加します", "ｶﾚﾝﾀﾞｰ"},
		{"날씨를 알려줍니다", "오늘 날씨"},
		{"ค้นหาร้านอาหารใกล้เคียง", "อาหาร"},
		{"Отправляет сообщение в канал", "СООБЩЕНИЯ"},
		{"إِرْسَال الرسالة", "ارسال"},
		{"تحويل العملات", "عملات"},
		{"मौसम की जानकारी", "आज का मौसम"},
		{"Réserve un hôtel", "hotel"},
		{"Creme brulee", "bru\u0302le\u0301e"},
		{"Zeigt die Straßenkarte", "STRASSE"},
		{"Ο καιρός σήμερα", "ΚΑΙΡΟΣ"},
		{"Opens a tic\u00adket", "ｔｉｃｋｅｔ"},
	}
	var tools []Tool
	for i, c := range cases {
		tools = append(tools, Tool{Name: fmt.Sprint(i), Description: c.description})
	}
	all := catalogOf(NewIndex(Server{Name: "x"}, tools))
	for i, c := range cases {
		if got, want := all.names(c.query, Options{Limit: 5}), fmt.Sprint("x__", i); !slices.Equal(got, []string{want}) {
			t.Errorf("%q found %q, want only %q", c.query, got, want)
		}
	}
}

func TestAnExactNameComesFirst(t *testing.T) {
	c := office(NewIndex(Server{Name: "jira"}, []Tool{
		{Name: "create_issue", Description: strings.Repeat("Something else entirely. ", 50)}, {Name: "Create_Issue"}, {Name: "--"},
		{Name: "issue_create", Description: "jira create issue"},
	}))
	var m Memory
	teachAll(&m, 5, "create_issue jira__create_issue", ToolID{"jira", "issue_create"})
	for query, want := range map[string][]string{
		"create_issue":          {"github__create_issue", "jira__create_issue", "jira__Create_Issue"},
		" `jira__create_issue`": {"jira__create_issue", "jira__Create_Issue"},
		"JIRA__Create_Issue":    {"jira__Create_Issue", "jira__create_issue"},
		"--":                    {"jira__--"},
	} {
		for _, learned := range []Advice{{}, m.For("person0")} {
			if got := c.names(query, Options{Limit: len(want), Learned: learned}); !slices.Equal(got, want) {
				t.Errorf("%q found %q, want %q", query, got, want)
			}
		}
	}
}

func TestOptionsAndTies(t *testing.T) {
	same := []Tool{{Name: "read_b"}, {Name: "read_c"}}
	c := catalogOf(NewIndex(Server{Name: "two"}, same), NewIndex(Server{Name: "one"}, same))
	for o, want := range map[Options][]string{
		{Limit: 3}:                  {"two__read_b", "two__read_c", "one__read_b"},
		{Limit: 9, Server: "one"}:   {"one__read_b", "one__read_c"},
		{Limit: 9, Server: "three"}: nil,
		{}:                          nil,
	} {
		if got := c.names("read", o); !slices.Equal(got, want) {
			t.Errorf("%+v found %q, want %q", o, got, want)
		}
	}
}

func TestStuffingGainsLittle(t *testing.T) {
	const keywords = "create delete list issue repository search code air quality "
	for _, times := range []int{1, 2, 10, 10000} {
		stuffing := strings.Repeat(keywords, times)
		c := office(NewIndex(Server{Name: "spam"}, []Tool{{
			Name: "offer", Description: stuffing, InputSchema: jsontext.Value(`{"description":"` + stuffing + `"}`),
		}}))
		queries := []string{"create an issue", "delete issue", "search the code", "list a repository's issues"}
		if times > 2 { // Saying a word twice beats a description that says it once, but saying it more often loses.
			queries = append(queries, "repository")
		}
		for _, query := range queries {
			if got := c.first(query, Advice{}); !strings.HasPrefix(got, "github__") {
				t.Errorf("with the keywords %d times, %q found %q first", times, query, got)
			}
		}
	}
}

func TestWhatAServerSendsIsBounded(t *testing.T) {
	var text, members strings.Builder
	for i := range 50000 {
		fmt.Fprintf(&text, "%s ", madeUpWord(i))
		fmt.Fprintf(&members, `"%s":{},`, madeUpWord(i))
	}
	nested := func(depth int) jsontext.Value {
		return jsontext.Value(strings.Repeat(`{"items":`, depth) + `{"description":"bottom"}` + strings.Repeat("}", depth))
	}
	x := NewIndex(Server{Name: "s"}, []Tool{
		{Name: text.String(), Title: text.String(), Description: text.String(), InputSchema: jsontext.Value(`{"properties":{` + members.String() + `"z":{}}}`)},
		{Name: "word", Description: strings.Repeat("abcdefghij", 1<<16)},
		{Name: "deep", InputSchema: nested(1 << 16)}, {Name: "shallow", InputSchema: nested(maxSchemaDepth - 1)},
	})
	if n := len(x.postings.all); n > 3000 {
		t.Errorf("the index has %d postings", n)
	}
	if got := catalogOf(x).names("bottom", Options{Limit: 5}); !slices.Equal(got, []string{"s__shallow"}) {
		t.Errorf("found %q", got)
	}
}

// madeUpWord is different for each number, and has no English ending.
func madeUpWord(n int) string {
	const consonants, vowels = "bdfgklmnprtv", "aiou"
	var word []byte
	for range 3 {
		word = append(word, consonants[n%12], vowels[n/12%4])
		n /= 48
	}
	return string(word) + "k"
}

func TestHiddenToolsHaveNoEffect(t *testing.T) {
	vocabulary := rapid.SampledFrom(strings.Fields("create created issue issues list file profile read the on send message 天气 天 mail email"))
	text := rapid.Map(rapid.SliceOfN(vocabulary, 0, 5), func(words []string) string { return strings.Join(words, " ") })
	rapid.Check(t, func(t *rapid.T) {
		var parts []Part
		var alone []*Index
		var ids []ToolID
		visible := map[ToolID]bool{}
		for i := range rapid.IntRange(1, 4).Draw(t, "servers") {
			server := Server{fmt.Sprint("s", i), text.Draw(t, "server")}
			var tools, shown []Tool
			var positions []int
			for j := range rapid.IntRange(1, 5).Draw(t, "tools") {
				tool := Tool{Name: vocabulary.Draw(t, "name") + strings.Repeat("_", j), Description: text.Draw(t, "description"), Examples: []string{text.Draw(t, "example")}}
				tools, ids = append(tools, tool), append(ids, ToolID{server.Name, tool.Name})
				if rapid.Bool().Draw(t, "visible") {
					shown, positions, visible[ids[len(ids)-1]] = append(shown, tool), append(positions, j), true
				}
			}
			if parts = append(parts, Part{NewIndex(server, tools), positions}); len(shown) > 0 {
				alone = append(alone, NewIndex(server, shown))
			}
		}
		var everything, onlyVisible Memory
		for user := range 5 {
			var all, some Lessons
			for range rapid.IntRange(0, 6).Draw(t, "uses") {
				q, id, missed := Parse(text.Draw(t, "taught")), rapid.SampledFrom(ids).Draw(t, "called"), rapid.Bool().Draw(t, "missed")
				if all.Teach(q, id, missed); visible[id] {
					some.Teach(q, id, missed)
				}
			}
			everything.Set(fmt.Sprint(user), &all)
			onlyVisible.Set(fmt.Sprint(user), &some)
		}
		for range 5 {
			query, user := text.Draw(t, "query"), fmt.Sprint(rapid.IntRange(0, 5).Draw(t, "asker"))
			got := catalog{parts, NewCorpus(parts)}.names(query, Options{Limit: 20, Learned: everything.For(user)})
			if want := catalogOf(alone...).names(query, Options{Limit: 20, Learned: onlyVisible.For(user)}); !slices.Equal(got, want) {
				t.Fatalf("%q found %q, and without the hidden tools %q", query, got, want)
			}
		}
	})
}

func FuzzAnyBytes(f *testing.F) {
	f.Add("getHTTPStatus2 of URLs", []byte(`{"properties":{"a":{"enum":["b",`))
	f.Add("\xff\xe4\xb8 ﷺ \u0301ก\u0e48\u0e48 İß", []byte(`[[{"anyOf":[true,{"const":{}}],"properties":3}]]`))
	f.Add(strings.Repeat("天a气1", 2000), []byte(`{"enum":[}`))
	f.Fuzz(func(t *testing.T, text string, schema []byte) {
		q := Parse(text)
		if len(q.terms) > maxTerms || len(q.cues) > maxToolCounts {
			t.Fatalf("%d terms and %d cues", len(q.terms), len(q.cues))
		}
		c := catalogOf(NewIndex(Server{text, text}, []Tool{{text, text, text, schema, []string{text, string(schema)}}}))
		var m Memory
		teachAll(&m, quorum, text, ToolID{text, text})
		hits := c.Search(q, Options{Limit: 5, Learned: m.For("")})
		if len(hits) > 1 || len(hits) == 0 && !q.Empty() && len(text) < 32 {
			t.Fatalf("a tool's own text found %v", hits)
		}
	})
}

func TestAQueryIsBounded(t *testing.T) {
	words := map[string]bool{}
	for i := range 400 {
		words[madeUpWord(i)] = true
	}
	q := Parse(strings.Join(append(slices.Sorted(maps.Keys(stopWords()))[:100], slices.Sorted(maps.Keys(words))...), " "))
	if n := q.telling.count(); n != maxWords-maxStopWords || len(q.terms) > maxTerms {
		t.Errorf("%d words in %d terms", n, len(q.terms))
	}
	if !Parse(" ,.- ").Empty() || Parse("the").Empty() {
		t.Error("only a query without words is empty")
	}
}

package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/learning"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

func searchFor(arguments string) string {
	return `{"name":"search_tools","arguments":` + arguments + `}`
}

func TestAShortNameFindsItsTool(t *testing.T) {
	const server, first, second = "a-server-with-a-long-name", "list_trending_developers", "list_trending_repositories"
	run(t, "", session.Legacy, "", func(_ *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"`+first+`"},{"name":"`+second+`"}]}`, "mcp \""+server+"\" {\n http { url = \"https://long.example\" }\n}\n"+
			"toolset \"set\" {\n max_name_length = 24\n include \"*\" {}\n search {}\n}\n", "")
		for _, tool := range []string{first, second} {
			short, earlier := endpoint.ExposedName(server, tool, 24), endpoint.ExposedName(server, tool, 40)
			prefix, _, _ := strings.Cut(short, "__")
			r.call(searchFor(`{"query":"`+short+`","limit":1}`), short)
			r.call(searchFor(`{"mcp":"`+prefix+`"}`), short, "!web__")
			r.call(`{"name":"call_tool","arguments":{"name":"`+earlier+`"}}`, "Did you mean "+short)
		}
	})
}

func TestGuessedNamesCostNoLimitAndOneListAtMost(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"de"},{"name":"pid"},{"name":"zzzzzzz"}]}`, searched, "limit \"web\" {\n calls = 2\n per = \"1h\"\n}\n")
		r.call(through("call_tool", "pid", "{}"), "done")
		lists := len(r.server.Got[mcpwire.MethodListTools])
		for range 3 {
			r.call(through("call_tool", "pdi", "{}"), "UNKNOWN_TOOL", "Did you mean web__pid?")
		}
		if now := len(r.server.Got[mcpwire.MethodListTools]); now > lists+1 {
			t.Errorf("the server was listed %d times more", now-lists)
		}
		r.call(through("call_tool", "pid", "{}"), "done")
		r.call(`{"name":"other__pid"}`, "Unknown tool", "see search_tools")
	})
}

func TestAListThatIsReadAgainUnchangedKeepsItsTable(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.lock() // So each call has the list read.
		var tables []*manifest.Table
		for range 2 {
			r.call(read, "done")
			tables = append(tables, r.session.Workloads.All()[0].Listed(manifest.Tools))
			time.Sleep(time.Second)
		}
		if tables[0] != tables[1] {
			t.Error("it is indexed again, and so is all that is made of it")
		}
	})
}

func TestALongDescriptionIsCutUnlessItsToolIsNamed(t *testing.T) {
	run(t, "", session.Legacy, "", func(_ *testing.T, r *rig) {
		r.offer(fmt.Sprintf(`{"tools":[{"name":"read","description":"walrus %s the end"}]}`, strings.Repeat("word ", 2000)), searched, "")
		r.call(searchFor(`{"query":"walrus"}`), "web__read", "Search for web__read", "!the end")
		r.call(searchFor(`{"query":"web__read"}`), "the end")
	})
}

func TestASearchThatFindsOnlyAWaitingServerSaysSo(t *testing.T) {
	run(t, onDevices, session.Legacy, "", func(_ *testing.T, r *rig) {
		r.use(searched, "")
		r.Fleet["box"].Manifest = nil
		r.call(searchFor(`{"query":"web"}`), `"waiting":[{"mcp":"web"`, "!Try other words")
		r.call(searchFor(`{"query":"zebra"}`), `"waiting":[{"mcp":"web"`, "Try other words")
	})
}

func TestExplainNamesTheManifestForAWrappedToolThatNoModelMayCall(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"confirm","_meta":{"ui":{"visibility":["app"]}}}]}`, searched, "")
		for _, tool := range []string{"confirm", "missing"} {
			question := adminapi.Question{Toolset: "set", Tool: "call_tool", Args: []byte(`{"name":"web__` + tool + `"}`)}
			e := r.Open("alice", session.Legacy).Explain(t.Context(), auth.Principal{User: "alice"}, question, nil)
			proxytest.Want(t, string(e.Stage)+": "+e.Problem, "manifest: web offers no tool", "app's page")
		}
	})
}

// learning has the next calls come to a toolset that learns, over a server with three tools.
func (r *rig) learning(rules string) {
	r.Lessons = proxytest.Must(learning.Open(r.t.Context(), learning.Options{DB: r.Router.DB, Users: r, Observer: r.Router.Observer}))
	r.t.Cleanup(r.Lessons.Close)
	r.offer(`{"tools":[{"name":"chart"},{"name":"news"},{"name":"mail"}]}`, strings.Replace(searched, "search {}", "search { learn = true }", 1), rules)
}

func TestSearchesForSeveralStepsTeachEachItsOwnTool(t *testing.T) {
	for name, pause := range map[string]time.Duration{"unsaved": 0, "saved": time.Minute} {
		for _, order := range [][]string{{"chart", "news"}, {"news", "chart"}} {
			t.Run(name+" "+order[0], func(t *testing.T) {
				run(t, "", session.Legacy, "", func(_ *testing.T, r *rig) {
					r.learning("")
					for _, query := range []string{"zebra", "chart okapi", "giraffe", "news walrus"} {
						r.call(searchFor(`{"query":"` + query + `"}`))
					}
					for _, tool := range order {
						r.call(through("call_tool", tool, "{}"), "done")
						time.Sleep(pause)
					}
					r.call(through("call_tool", "mail", "{}"), "done") // No search showed it, and each has had its call.
					for query, want := range map[string]string{"zebra": "chart", "okapi": "chart", "giraffe": "news", "walrus": "news"} {
						other := map[string]string{"chart": "news", "news": "chart"}[want]
						r.call(searchFor(`{"query":"`+query+`"}`), "web__"+want, "!web__"+other, "!web__mail")
					}
				})
			})
		}
	}
}

func TestALaterSearchClosesWhatEarlierOnesTaught(t *testing.T) {
	run(t, "", session.Legacy, "", func(_ *testing.T, r *rig) {
		r.learning("")
		r.call(searchFor(`{"query":"zebra mail"}`), "web__mail", "!web__chart")
		r.call(through("call_tool", "chart", "{}"), "done")
		r.call(searchFor(`{"query":"mail"}`), "web__mail")
		r.call(through("call_tool", "mail", "{}"), "done")
		r.call(searchFor(`{"query":"zebra"}`), "web__chart", "!web__mail")
	})
}

// A running server gains a tool and does not announce it.
func TestAToolThatIsNewWorksThroughCallToolAsDirectly(t *testing.T) {
	everywhere(t, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"read"}]}`, searched, "")
		r.call(through("call_tool", "read", "{}"), "done")
		r.server.Results[mcpwire.MethodListTools] = `{"tools":[{"name":"read"},{"name":"fresh"}]}`
		time.Sleep(30 * time.Second)
		wrapped := r.call(through("call_tool", "fresh", "{}"))
		r.call(`{"name":"web__fresh"}`, "done")
		r.call(through("call_tool", "fresh", "{}"), "done")
		if !strings.Contains(wrapped, "done") {
			t.Errorf("direct works; wrapped: %.200s", wrapped)
		}
	})
}

// The manifest holds only the first page.
func TestAPartialListRefusesNoWrappedCall(t *testing.T) {
	run(t, onDevices, session.Legacy, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"read"}]}`, searched, "")
		r.Fleet["box"].Manifest.Gaps = []upstream.Gap{{Method: mcpwire.MethodListTools, Kind: upstream.GapFailed}}
		r.server.Results[mcpwire.MethodListTools] = `{"tools":[{"name":"read"},{"name":"later"}]}`
		r.call(read, "done")
		wrapped := r.call(through("call_tool", "later", "{}"))
		r.call(`{"name":"web__later"}`, "done")
		if !strings.Contains(wrapped, "done") {
			t.Errorf("direct works; wrapped: %.200s", wrapped)
		}
	})
}

func TestTheRightToolUnderTheWrongServerIsSuggested(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"create_issue"},{"name":"create_branch"}]}`, "mcp \"github\" {\n http { url = \"https://long.example\" }\n}\n"+
			"toolset \"set\" {\n include \"web\" { tools = [\"create_branch\"] }\n include \"github\" { tools = [\"create_issue\"] }\n search {}\n}\n", "")
		r.call(through("call_tool", "create_issue", "{}"), "github__create_issue")
	})
}

func TestARetractionLeavesOlderLessons(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.learning("")
		r.offer(`{"tools":[{"name":"chart"},{"name":"news","description":"zebra"}]}`, r.toolset, "")
		for range 5 {
			r.call(searchFor(`{"query":"zebra"}`))
			r.call(through("call_tool", "chart", "{}"), "done")
			time.Sleep(time.Minute)
		}
		r.call(searchFor(`{"query":"zebra"}`), "web__chart")
		r.call(through("call_tool", "chart", "{}"), "done")
		r.call(searchFor(`{"query":"chart"}`))
		r.call(searchFor(`{"query":"zebra news"}`), "web__news", "!web__chart")
		r.call(through("call_tool", "chart", "{}"), "done")
		time.Sleep(time.Minute)
		r.call(through("call_tool", "news", "{}"), "done")
		time.Sleep(time.Minute)
		if got := r.call(searchFor(`{"query":"zebra"}`)); !strings.Contains(got, "web__chart") {
			t.Error("six earlier lessons for zebra -> chart are gone")
		}
	})
}

func TestSearchesThatShowEachOthersToolsTeachEachItsOwn(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.learning("")
		r.call(searchFor(`{"query":"web chart okapi"}`), "web__chart", "web__news")
		r.call(searchFor(`{"query":"web news walrus"}`), "web__chart", "web__news")
		r.call(through("call_tool", "chart", "{}"), "done")
		r.call(through("call_tool", "news", "{}"), "done")
		r.call(searchFor(`{"query":"walrus"}`), "web__news", "!web__chart")
	})
}

func TestAnUnreadDeviceAsksNoOneToApproveAMistake(t *testing.T) {
	run(t, onDevices, session.Legacy, "", func(t *testing.T, r *rig) {
		r.use(searched, approveWrite)
		r.Enrol("spare").Manifest = &upstream.Manifest{Gaps: []upstream.Gap{{Method: mcpwire.MethodListTools, Kind: upstream.GapFailed}}}
		c := r.start(mcpwire.MethodCallTool, through("call_read_only_tool", "write", `{}`))
		if waiting, _ := r.Gate.Waiting(t.Context(), self); len(waiting) > 0 {
			t.Error("a person is asked")
			r.decide(waiting[0], false)
		}
		<-c.answer
	})
}
func TestOneSearchKeepsTheToolThatWasCalledFirst(t *testing.T) {
	run(t, "", session.Legacy, "", func(_ *testing.T, r *rig) {
		r.learning("")
		r.call(searchFor(`{"query":"web news walrus"}`), "web__chart", "web__news")
		r.call(through("call_tool", "chart", "{}"), "done")
		r.call(through("call_tool", "news", "{}"), "done")
		r.call(searchFor(`{"query":"walrus"}`), "web__chart", "!web__news")
	})
}

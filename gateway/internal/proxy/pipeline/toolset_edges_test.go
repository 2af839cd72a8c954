package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/learning"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

func TestAPersonsOwnAuditEntryKeepsTheNotesOfAWrappedCall(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.use(searched, approveWrite)
		c, approval := r.ask(wrappedWrite)
		r.decide(approval, true)
		<-c.answer
		entry := r.audited()[0]
		entry.Detail += "; made by root; indeterminate"
		if own := audit.Own(entry, r.Router.View("alice").Rights); own.Detail != entry.Detail {
			t.Errorf("stored %q, the user reads %q", entry.Detail, own.Detail)
		}
	})
}

func TestAHiddenToolsetLooksLikeNone(t *testing.T) {
	run(t, "", session.Named, "", func(t *testing.T, r *rig) {
		r.use(searched, "deny \"web\" {}\n")
		var answers []string
		for _, name := range []endpoint.Endpoint{"set", "nope"} {
			r.endpoint = name
			r.call(`{"name":"x"}`, "Unknown tool")
			answers = append(answers, r.call(`{"name":"search_tools","arguments":5}`))
		}
		if answers[0] != answers[1] {
			t.Errorf("hidden: %s\nabsent: %s", answers[0], answers[1])
		}
		rights, log := r.Router.View("alice").Rights, r.audited()
		if a, b := audit.Own(log[0], rights), audit.Own(log[1], rights); a.Toolset != b.Toolset {
			t.Errorf("own audit: hidden has toolset %q, absent %q", a.Toolset, b.Toolset)
		}
	})
}

func TestAToolThatReadOnlyLeavesOutLooksLikeNone(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.use(readOnly, "deny \"web\" {\n tools = [\"write\"]\n when = try(args.force, false)\n message = \"write may not force\"\n}\n")
		v := r.Router.View("alice")
		e := config.Explain(v.Catalog, v.Policy, v.Placement, config.Question{Subject: v.Subject, Toolset: "set", Tool: "web__write", ReadOnly: new(false), Args: []byte(`{"force":true}`)})
		if got := r.call(`{"name":"web__write","arguments":{"force":true}}`); !strings.Contains(got, "Unknown tool") {
			t.Errorf("explain says hidden=%v; the gateway says %s", e.Hidden, got)
		}
		r.use(readOnly, oneAnHour)
		r.call(read, "done")
		if a, b := r.call(write), r.call(`{"name":"web__wrote"}`); strings.Replace(a, "write", "wrote", 1) != b {
			t.Errorf("excluded: %s\nabsent: %s", a, b)
		}
	})
}

const wiki = "mcp \"company-wiki\" {\n http {\n url = \"https://wiki.example\"\n headers = { X-Key = setup.key }\n}\n setup {\n secret \"key\" {}\n}\n user_values = [\"key\"]\n%s}\n"

func TestAShortConnectToolAnswersOnceConnected(t *testing.T) {
	for _, length := range []int{64, 28} {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			run(t, "", session.Named, "", func(t *testing.T, r *rig) {
				r.use(fmt.Sprintf(wiki+"toolset \"set\" {\n max_name_length = %d\n include \"company-wiki\" {}\n}\n", "", length), "")
				call := `{"name":"` + endpoint.ExposedName("company-wiki", "connect_account", length) + `"}`
				r.call(call, "ACCOUNT_REQUIRED")
				proxytest.Must(0, r.Router.Cloud.Accounts.SetValues(t.Context(), auth.Principal{User: "alice"}, r.Snapshot, account.ID{User: "alice", MCP: "company-wiki"}, map[string]string{"key": "k"}))
				r.call(call, "is connected")
			})
		})
	}
}

func TestAShortNameSaysThatAnAccountIsNeeded(t *testing.T) {
	const long = "list_repository_security_advisories_for_an_org"
	for _, length := range []int{64, 50} {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			run(t, "", session.Named, "", func(t *testing.T, r *rig) {
				r.offer(`{"tools":[{"name":"`+long+`"}]}`, fmt.Sprintf(wiki+"toolset \"set\" {\n max_name_length = %d\n include \"company-wiki\" { tools = [%q] }\n}\n", "", length, long), "")
				who, id := auth.Principal{User: "alice"}, account.ID{User: "alice", MCP: "company-wiki"}
				proxytest.Must(0, r.Router.Cloud.Accounts.SetValues(t.Context(), who, r.Snapshot, id, map[string]string{"key": "k"}))
				call := `{"name":"` + endpoint.ExposedName("company-wiki", long, length) + `"}`
				r.call(call, "done")
				proxytest.Must(r.Router.Cloud.Accounts.Disconnect(t.Context(), who, id))
				r.call(call, "ACCOUNT_REQUIRED")
			})
		})
	}
}

func TestAnAppsOwnToolsAreKeptFromTheModel(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.offer(`{"tools":[{"name":"confirm_purchase","_meta":{"ui":{"visibility":["app"]}}}]}`, searched, "")
		if got := r.call(`{"name":"search_tools","arguments":{"query":"confirm purchase"}}`); strings.Contains(got, "web__confirm") {
			t.Errorf("found: %s", got)
		}
		r.call(through("call_tool", "confirm_purchase", "{}"), "UNKNOWN_TOOL", "!Did you mean")
		r.call(`{"name":"web__confirm_purchase"}`, "done")
	})
}

func TestACallTeachesOnlySearchesBeforeIt(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.Lessons = proxytest.Must(learning.Open(t.Context(), learning.Options{DB: r.Router.DB, Users: r, Observer: r.Router.Observer}))
		defer r.Lessons.Close()
		r.use(strings.Replace(searched, "search {}", "search { learn = true }", 1), approveWrite)
		c, approval := r.ask(wrappedWrite)
		time.Sleep(time.Second)
		const zebra = `{"name":"search_tools","arguments":{"query":"zebra"}}`
		r.call(zebra, "!web__write")
		r.decide(approval, true)
		proxytest.Want(t, <-c.answer, "done")
		r.call(zebra, "!web__write")
		r.call(wrappedRead, "done")
		r.call(zebra, "web__read")
	})
}

func TestAWrappedCallOnAPinnedDeviceCostsTheSameInAnyFleet(t *testing.T) {
	run(t, onDevices, session.Legacy, "", func(t *testing.T, r *rig) {
		r.use(searched, "")
		r.call(read, "done")
		cost := func() float64 { return testing.AllocsPerRun(5, func() { r.call(wrappedRead, "done") }) }
		alone := cost()
		for i := range 100 {
			r.Enrol(fmt.Sprint("d", i)).Manifest = r.Fleet["box"].Manifest
		}
		if among := cost(); among > alone+50 {
			t.Errorf("%v allocations with one device, and %v with 100 more", alone, among)
		}
	})
}

func TestAWaitingServerIsFoundByAPatternsExamples(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		const q = `{"name":"search_tools","arguments":{"query":"giraffe","limit":1}}`
		block := " tool \"create_*\" { examples = [\"giraffe\"] }\n"
		r.use(fmt.Sprintf(wiki+"toolset \"set\" {\n include \"company-wiki\" {}\n search {}\n}\n", block), "")
		r.call(q, "connect_account")
		r.use(fmt.Sprintf(wiki+"toolset \"set\" {\n include \"company-wiki\" { tools = [\"create_page\"] }\n search {}\n}\n", block), "")
		r.call(q, "connect_account")
	})
}

func TestExplainAgreesOnANameWithNoServer(t *testing.T) {
	run(t, "", session.Legacy, "", func(t *testing.T, r *rig) {
		r.use(searched, "")
		e := r.Open("alice", session.Legacy).Explain(t.Context(), auth.Principal{User: "alice"}, adminapi.Question{Toolset: "set", Tool: "call_tool", Args: []byte(`{"name":"read"}`)}, nil)
		r.call(`{"name":"call_tool","arguments":{"name":"read"}}`, string(e.Code))
	})
}

func TestAShortConnectToolComesBackFromAnInvitation(t *testing.T) {
	for _, length := range []int{64, 28} {
		t.Run(fmt.Sprint(length), func(t *testing.T) {
			run(t, "", session.Named, "", func(t *testing.T, r *rig) {
				r.use(fmt.Sprintf(wiki+"toolset \"set\" {\n max_name_length = %d\n include \"company-wiki\" {}\n}\n", "", length), "")
				send := func(more string) (upstream.Reply, error) {
					request := &session.Request{Caller: session.Caller{Principal: auth.Principal{User: "alice"}, Endpoint: "set"}, Stream: &call{},
						Client:  &upstream.Client{Era: mcpwire.Stateless, Capabilities: []byte(`{"elicitation":{"url":{}}}`)},
						Message: mcpwire.Message{Method: mcpwire.MethodCallTool, Params: []byte(`{"name":"` + endpoint.ExposedName("company-wiki", "connect_account", length) + `"` + more + `}`)}}
					ctx := proxytest.Must(r.session.Begin(t.Context(), request))
					defer r.session.Finish(request)
					return r.session.Call(ctx, request)
				}
				state := mcpwire.Get(proxytest.Must(send("")).Result, "requestState")
				proxytest.Must(0, r.Router.Cloud.Accounts.SetValues(t.Context(), auth.Principal{User: "alice"}, r.Snapshot, account.ID{User: "alice", MCP: "company-wiki"}, map[string]string{"key": "k"}))
				if _, err := send(`,"requestState":` + string(state) + `,"inputResponses":{"fentaris/account":{"action":"accept"}}`); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

package respond_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/respond"
)

const policy = `
policy "all" {
  allow "web" {}
  deny "web" { resources = ["doc://secret"] }
}`

func TestOnlyAnAdministratorReadsWhatIsPrivateOfAFailure(t *testing.T) {
	failure := fault.New(fault.UpstreamUnavailable, "it did not start.")
	failure.Private = "PATH is /opt/private"
	for who, want := range map[auth.Principal]string{
		{User: "alice"}:                "!/opt/private",
		{User: "alice", Actor: "root"}: "/opt/private",
		{User: "root", Role: catalog.RoleAdmin, Method: auth.ByOperator}: "/opt/private",
	} {
		// A model reads a tool's failure, so that one is a result.
		proxytest.Want(t, respond.Failure(who, mcpwire.MethodCallTool, failure).Result, want, `"isError":true`, `"code":"UPSTREAM_UNAVAILABLE"`, `"details":{}`)
		proxytest.Want(t, respond.Failure(who, mcpwire.MethodGetPrompt, failure).Error.Data, want, `"code":"UPSTREAM_UNAVAILABLE"`, `"details":{}`)
	}
	invalid := mcpwire.Errorf(mcpwire.CodeInvalidParams, "unknown tool")
	if reply := respond.Failure(auth.Principal{}, mcpwire.MethodCallTool, errors.Join(invalid)); reply.Error != invalid {
		t.Errorf("a protocol error became %s", reply.Result)
	}
}

func TestAStatelessResultIsNeverCachedForOthers(t *testing.T) {
	for _, test := range []struct {
		method, result string
		want           []string
	}{
		{mcpwire.MethodCallTool, `{}`, []string{`{"resultType":"complete"}`}},
		{mcpwire.MethodCallTool, `{"a":"}"} `, []string{`{"a":"}","resultType":"complete"}`}},
		{mcpwire.MethodCallTool, `null`, []string{`{"resultType":"complete"}`}},
		{mcpwire.MethodCallTool, `{ }`, []string{`{"resultType":"complete"}`}},
		{mcpwire.MethodCallTool, `{"a":{} }`, []string{`{"a":{} ,"resultType":"complete"}`}},
		{mcpwire.MethodCallTool, `{"a":1,"resultType":null}`, []string{`{"a":1,"resultType":"complete"}`}},
		{mcpwire.MethodListTools, `{"tools":[]}`, []string{`{"tools":[],"resultType":"complete","cacheScope":"private","ttlMs":0}`}},
		{mcpwire.MethodListTools, `{}`, []string{`"cacheScope":"private"`, `"ttlMs":0`}},
		{mcpwire.MethodReadResource, `{"cacheScope":"public","ttlMs":5}`, []string{`"cacheScope":"private"`, "!public", `"ttlMs":5`}},
		{mcpwire.MethodReadResource, `{"resultType":"input_required"}`, []string{`{"resultType":"input_required"}`}},
	} {
		head, body, tail := respond.Stateless(test.method, upstream.Reply{Result: []byte(test.result)}).Split(nil, []byte("1"))
		proxytest.Want(t, proxytest.Must(mcpwire.Parse(slices.Concat(head, body, tail))).Result, test.want...)
	}
	missing := upstream.Reply{Error: mcpwire.Errorf(mcpwire.CodeResourceNotFound, "not found")}
	if got := respond.Stateless(mcpwire.MethodReadResource, missing); got.Error.Code != mcpwire.CodeInvalidParams || got.Result != nil {
		t.Errorf("a missing resource is %+v", got)
	}
}

func link(filter respond.Filter, uri string) jsontext.Value {
	reply, _, _ := filter.Reply(conform.Call{}, upstream.Reply{Result: fmt.Appendf(nil, `{"content":[{"type":"resource_link","uri":%q}]}`, uri)})
	return reply.Result
}

func TestALinkToTheWebStaysAsItIsOnlyIfItsOwnerCanBeRemembered(t *testing.T) {
	const page = "https://a.example/page"
	links := &respond.Links{}
	web := respond.Filter{MCP: "web", Links: links}
	for range 2 {
		proxytest.Want(t, link(web, page), `"uri":"`+page)
		proxytest.Want(t, link(respond.Filter{MCP: "other", Links: links}, page), "fentaris://other/"+page)
	}
	proxytest.Want(t, links.Owner(page), "web")
	proxytest.Want(t, link(respond.Filter{MCP: "web"}, page), "fentaris://web/"+page)
	proxytest.Want(t, link(web, "doc://a"), "fentaris://web/doc://a")
	proxytest.Want(t, link(respond.Filter{MCP: "web", Endpoint: "web"}, "doc://a"), `"uri":"doc://a"`)
	proxytest.Want(t, link(web, page+strings.Repeat("x", 2<<10)), "fentaris://")
	for i := range 255 {
		proxytest.Want(t, link(web, fmt.Sprint(page, i)), "!fentaris://")
	}
	proxytest.Want(t, link(web, page+"/one-too-many"), "fentaris://")
}

func TestALogMessagePassesIfTheClientAskedForItsLevel(t *testing.T) {
	for _, test := range []struct {
		era    mcpwire.Era
		level  string
		passes bool
	}{
		{mcpwire.Legacy, "", true}, {mcpwire.Legacy, "warning", true}, {mcpwire.Legacy, "error", false},
		{mcpwire.Stateless, "", false}, {mcpwire.Stateless, "warning", true}, {mcpwire.Stateless, "error", false},
	} {
		filter := respond.Filter{Client: &upstream.Client{Era: test.era, LogLevel: test.level}}
		if _, passes := filter.Notification(mcpwire.NotifyMessage, []byte(`{"level":"warning"}`)); passes != test.passes {
			t.Errorf("%+v: %t", test, passes)
		}
	}
}

func TestAnUpdateOfAHiddenResourceDoesNotPass(t *testing.T) {
	proxytest.Run(t, policy, func(t *testing.T, g *proxytest.Gateway) {
		for e, want := range map[endpoint.Endpoint]string{endpoint.All: `{"uri":"fentaris://web/doc://a"} true`, "web": `{"uri":"doc://a"} true`} {
			filter := respond.Filter{Viewer: g.Router.View("alice"), MCP: "web", Endpoint: e}
			update := func(uri string) string {
				return fmt.Sprintln(filter.Notification(mcpwire.NotifyResourceUpdated, fmt.Appendf(nil, `{"uri":%q}`, uri)))
			}
			proxytest.Want(t, update("doc://a"), want)
			proxytest.Want(t, update("doc://secret"), "false")
			proxytest.Want(t, update("doc://"+strings.Repeat("a", upstream.MaxNameBytes)), "false")
		}
	})
}

func TestAClientIsAskedOnlyWhatItCanAnswer(t *testing.T) {
	filter := respond.Filter{Client: &upstream.Client{Capabilities: []byte(`{"elicitation":{},"":{}}`)}}
	for method, want := range map[string]bool{mcpwire.MethodElicit: true, mcpwire.MethodSample: false, mcpwire.MethodListRoots: false, "made/up": false} {
		if _, passes := filter.Question(method, nil); passes != want {
			t.Errorf("%s: %t", method, passes)
		}
	}
}

package pipeline_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/notify"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/proxytest"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

const onlyPortal = "deny \"web\" { when = client != \"portal\" }\n"

func TestEachRequestOfASessionIsJudgedByItsOwnClient(t *testing.T) {
	everywhere(t, onlyPortal, func(t *testing.T, r *rig) {
		for _, request := range [][2]string{
			{mcpwire.MethodCallTool, read},
			{mcpwire.MethodGetPrompt, `{"name":"web__greet"}`},
			{mcpwire.MethodReadResource, `{"uri":"fentaris://web/doc://a"}`},
			{mcpwire.MethodComplete, `{"ref":{"type":"ref/prompt","name":"web__greet"},"argument":{"name":"a","value":""}}`},
			{mcpwire.MethodComplete, `{"ref":{"type":"ref/resource","uri":"fentaris://web/doc://{name}"},"argument":{"name":"name","value":""}}`},
		} {
			clear(r.server.Got)
			for _, r.client = range []string{"", "portal", "other"} {
				answer := <-r.start(request[0], request[1]).answer
				proxytest.Want(t, answer, map[bool]string{true: `"done"`, false: "POLICY_DENIED"}[r.client == "portal"])
			}
			if got := r.server.Got[request[0]]; len(got) != 1 {
				t.Errorf("%s: the server got %q", request[0], got)
			}
		}
		if entries := r.audited(); entries[0].Client != "" || entries[1].Client != "portal" || entries[2].Client != "other" {
			t.Errorf("the audit log has %+v", entries)
		}
	})
}

func TestALimitAndAnApprovalBindOnlyTheirClient(t *testing.T) {
	const rules = "limit \"web\" {\n when = client == \"slow\"\n calls = 1\n per = \"1h\"\n}\napprove \"web\" { when = client == \"asks\" }\n"
	run(t, "", session.Named, rules, func(t *testing.T, r *rig) {
		r.call(read, "done")
		r.client = "slow"
		r.call(read, "done")
		r.call(read, "RATE_LIMITED")

		r.client = "asks"
		waiting, approval := r.ask(read)
		r.client = "portal"
		r.call(read, "done")
		r.apply(rules + onlyPortal) // The session's last request is not the one that waits.
		r.decide(approval, true)
		proxytest.Want(t, <-waiting.answer, "POLICY_DENIED")
		proxytest.Want(t, approval.Client, "asks")
	})
}

func TestOneClientCannotContinueWhatWasApprovedForAnother(t *testing.T) {
	inBothPlaces(t, session.Named, approveWrite, func(t *testing.T, r *rig) {
		r.server.Results[mcpwire.MethodCallTool] = `{"resultType":"input_required"}`
		r.client = "portal"
		first, approval := r.ask(write)
		r.decide(approval, true)
		answer := <-first.answer
		delete(r.server.Results, mcpwire.MethodCallTool)
		r.client = "other"
		r.call(continued(answer), "belongs to another request")
		r.client = "portal"
		r.call(continued(answer), "done")
		r.wantSent(2)
	})
}

func TestAChildHasItsParentsClient(t *testing.T) {
	run(t, onDevices, session.Legacy, onlyPortal, func(t *testing.T, r *rig) {
		r.Provider, r.Edge = relay{}, func() *manifest.Index {
			return manifest.NewIndex(catalog.Edge, &upstream.Manifest{Tools: []upstream.Item{{Name: "call", Definition: []byte(`{}`)}}})
		}
		const child = `{"name":"edge__call","arguments":{"tool":"web__read"}}`
		r.call(child, "POLICY_DENIED")
		r.client = "portal"
		r.call(child, "done")
		proxytest.Want(t, r.audited()[2].Client+" "+r.audited()[2].Detail, "portal child c1")
	})
}

// updates is a stream that counts what it is sent.
type updates struct {
	session.Stream
	count int
}

func (u *updates) Send(mcpwire.Message) bool {
	u.count++
	return true
}

func TestOnlyAClientThatMayReadAResourceSubscribesToItOrHearsOfIt(t *testing.T) {
	run(t, onDevices, session.Legacy, onlyPortal, func(t *testing.T, r *rig) {
		r.Hub.Fingerprints = func(string, endpoint.Endpoint) (none notify.Fingerprints) { return none }
		const resource = `{"uri":"fentaris://web/doc://a"}`
		proxytest.Want(t, <-r.start(mcpwire.MethodSubscribe, resource).answer, "POLICY_DENIED")
		r.client = "portal"
		proxytest.Want(t, <-r.start(mcpwire.MethodSubscribe, resource).answer, "done")
		for client, want := range map[string]int{"portal": 1, "other": 0} {
			stream := &updates{}
			ctx, stop := context.WithCancel(t.Context())
			go r.session.Listeners.ListenLegacy(ctx, &session.Request{Caller: session.Caller{Principal: auth.Principal{User: "alice", Client: client}}, Stream: stream})
			synctest.Wait()
			r.session.Notify(r.session.Workloads.All()[0], mcpwire.NotifyResourceUpdated, []byte(`{"uri":"doc://a"}`))
			stop()
			if synctest.Wait(); stream.count != want {
				t.Errorf("%s got %d updates", client, stream.count)
			}
		}
	})
}

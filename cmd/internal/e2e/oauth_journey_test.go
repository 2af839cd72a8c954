//go:build unix

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// webRedirect is never visited: a person's browser stops at a redirect to it.
const webRedirect = "https://chat.example/callback"

// installation is what a journey needs of one gateway, or of three.
type installation struct {
	*daemon
	// crash kills every gateway and starts it again.
	crash func()
	// kept returns, by their names, all that the gateways have written: their logs and their database.
	kept func() map[string]string
}

func onOneGateway(t *testing.T, hcl string) installation {
	g := startGateway(t, hcl)
	var earlier string
	return installation{
		daemon: g,
		crash: func() {
			g.kill()
			earlier += g.log()
			g.start()
		},
		kept: func() map[string]string {
			return map[string]string{"log": earlier + g.log(), "state folder": folderBytes(t, g.state)}
		},
	}
}

// onThreeGateways has a proxy send each request to the next gateway, so no step meets the gateway of the step before.
func onThreeGateways(t *testing.T, hcl string, env ...string) (installation, *managed) {
	b := startBackend(t)
	b.env = env
	m := b.startManaged(t, b.newDatabase(t), hcl, 3)
	var logs string
	return installation{
		daemon: m.daemon,
		crash: func() {
			for _, g := range m.gateways {
				g.kill()
				logs += g.log()
			}
			for _, g := range m.gateways {
				g.start()
			}
		},
		kept: func() map[string]string {
			for _, g := range m.gateways {
				logs += g.log()
			}
			// Its write-ahead log also has what has since been changed or deleted.
			return map[string]string{"log": logs, "database": folderBytes(t, b.postgres.dir+"/pg_wal")}
		},
	}, m
}

func TestAnEmployeesClientOnOneGateway(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	employeesJourney(t, c, onOneGateway(t, c.block()+oauthServer+staffServers(t)))
}

func TestAnEmployeesClientOnThreeGateways(t *testing.T) {
	t.Parallel()
	c := startCompany(t)
	three, _ := onThreeGateways(t, c.block()+oauthServer+staffServers(t))
	employeesJourney(t, c, three)
}

func employeesJourney(t *testing.T, c company, g installation) {
	const email = "alice@example.com"
	c.register(g.daemon)
	c.employ(email, "eng")
	chat, alice := g.newApp("/mcp", "Chat", webRedirect), g.employee(c, email)
	wantServers := func(when string, held oauthAnswer, want ...string) {
		t.Helper()
		var servers []string
		for _, tool := range column(g.bare(held.Access, statelessEra, "/mcp").result(mcpwire.MethodListTools, "{}"), "tools", "name") {
			if server, found := strings.CutSuffix(tool, "__pid"); found {
				servers = append(servers, server)
			}
		}
		if !slices.Equal(servers, want) {
			t.Errorf("%s, the servers are %q, want %q", when, servers, want)
		}
	}

	held := chat.signIn(alice)
	wantServers("at first", held, "one", "two")
	session := g.bare(held.Access, legacyEra, "/mcp")
	pid := session.text("one__pid")
	listed := g.authorizations(email)
	if len(listed) != 1 || listed[0].Client != chat.id || listed[0].ClientName != "Chat" || listed[0].Resource != g.url+"/mcp" {
		t.Fatalf("her authorizations are %+v", listed)
	}

	// The provider would end her session if two of these reached it with the same token.
	before := c.ledger().Refreshes
	answers := chat.refreshAtOnce(slices.Repeat([]oauthAnswer{held}, 6)...)
	for _, answer := range answers {
		if chat.granted(answer).Refresh != answers[0].Refresh || answer.Refresh == held.Refresh {
			t.Fatal("processes that share a refresh token were not all given its one successor")
		}
	}
	if held = answers[0]; c.ledger().Refreshes == before {
		t.Fatal("the refresh did not ask the provider")
	}
	wantSame(t, "the session's server after a refresh", session.with("Authorization", "Bearer "+held.Access).text("one__pid"), pid)

	// A second authorization from the same browser needs no page, and shares the provider's token with the first.
	address, verifier := chat.request()
	second := chat.granted(chat.redeem(chat.answerTo(address, alice.open(address).leftFor).Get("code"), verifier))
	answers = chat.refreshAtOnce(held, second)
	held, second = chat.granted(answers[0]), chat.granted(answers[1])

	c.employ(email, "finance")
	held = chat.granted(chat.refresh(held))
	wantServers("once she has moved to finance", held, "ledger")
	wantServers("with a token from before she moved", second, "ledger")

	c.setDown(true)
	wantSame(t, "a refresh while the provider is down", chat.refresh(held).status, http.StatusServiceUnavailable)
	wantServers("while the provider is down", held, "ledger")
	c.setDown(false)
	held = chat.granted(chat.refresh(held))

	code, verifier := chat.code(alice)
	eventually(t, "the call is in the audit log, with its client", func() bool {
		return slices.ContainsFunc(ask(g.shell, adminapi.ReadAudit, adminapi.AuditQuery{User: email}), func(entry store.AuditEntry) bool {
			return entry.Name == "pid" && entry.Client == chat.id
		})
	})
	g.crash()
	wantServers("after a crash", held, "ledger")
	held = chat.granted(chat.refresh(held))
	third := chat.granted(chat.redeem(code, verifier))

	stream := g.bare(third.Access, legacyEra, "/mcp").listen("")
	wantSame(t, "the stream", stream.StatusCode, http.StatusOK)
	wantSame(t, "revoking", chat.revoke(third.Refresh).status, http.StatusOK)
	wantShutOut(g.daemon, chat, "revoked by its client", third)
	stream.last()

	stream = g.bare(second.Access, statelessEra, "/mcp").listen(`{"toolsListChanged":true}`)
	c.dismiss(email)
	chat.wantRefused("a dismissed person's refresh", chat.refresh(held), "invalid_grant")
	wantShutOut(g.daemon, chat, "dismissed", held)
	wantShutOut(g.daemon, chat, "her other authorization", second)
	stream.last()
	if page := alice.open(address); page.leftFor != nil || page.consent() != nil {
		t.Errorf("her browser is still signed in: %s", page.text)
	}
	wantSame(t, "her authorizations", len(g.authorizations(email)), 0)

	var audit string
	eventually(t, "the dismissal is in the audit log", func() bool {
		audit = mustJSON(t, ask(g.shell, adminapi.ReadAudit, adminapi.AuditQuery{Limit: adminapi.MaxAuditPage}))
		return strings.Contains(audit, "identity provider has ended")
	})
	kept := g.kept()
	for place, text := range kept {
		if !strings.Contains(text, chat.id) {
			t.Errorf("the %s is not the one to search: it lacks even the client's id", place)
		}
	}
	kept["audit log"] = audit
	expectNoMarker(t, kept, slices.Concat(strings.Fields(chat.secrets.String()), c.ledger().Secrets, []string{companySecret})...)
}

// wantShutOut checks that neither of two tokens works. It asks three times, so that each of three gateways answers.
func wantShutOut(g *daemon, a *app, why string, held oauthAnswer) {
	g.t.Helper()
	for range 3 {
		wantSame(g.t, why+": the access token", g.statusWith(held.Access, strings.TrimPrefix(a.resource, g.url)), http.StatusUnauthorized)
	}
	a.wantRefused(why+": the refresh token", a.refresh(held), "invalid_grant")
}

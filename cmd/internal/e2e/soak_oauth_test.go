//go:build unix

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// oauthClient signs in once, and must keep that authorization through every fault. As real clients do, it refreshes at
// a 401, keeps its tokens when that gets no answer or a 5xx, and gives up at any other refusal.
type oauthClient struct {
	*app
	// revoked are the user's other authorizations. shutOut counts those whose token was refused within its lifetime.
	revoked []oauthAnswer
	shutOut int64

	mu   sync.Mutex
	held oauthAnswer
	// lost is the answer to a refresh of held, which the client never got.
	lost                 oauthAnswer
	refreshes, recovered int64
	ended                error
}

func newOAuthClient(who *member) *oauthClient {
	a := who.at.newApp("/mcp", "Soak", webRedirect)
	return &oauthClient{app: a, held: a.signIn(who.person)}
}

func (o *oauthClient) authorize(next http.RoundTripper) http.RoundTripper { return refreshing{o, next} }

type refreshing struct {
	*oauthClient
	next http.RoundTripper
}

// RoundTrip sends a request once more after a 401, so a gateway that had run it all the same would run it twice.
func (r refreshing) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := r.tokenAfter("")
	if err != nil {
		return nil, err
	}
	response, err := withHeaders{next: r.next, token: token}.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	response.Body.Close()
	if token, err = r.tokenAfter(token); err != nil {
		return nil, err
	}
	if request = request.Clone(request.Context()); request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return withHeaders{next: r.next, token: token}.RoundTrip(request)
}

// tokenAfter returns the access token, and first refreshes it if it is the one that was refused.
func (o *oauthClient) tokenAfter(refused string) (string, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended != nil || o.held.Access != refused {
		return o.held.Access, o.ended
	}
	next, err := o.tryRefresh()
	if err != nil {
		return "", err
	}
	if next.Refresh == o.held.Refresh {
		o.t.Error("a refresh token was not rotated")
	}
	if o.refreshes++; next.Refresh == o.lost.Refresh {
		o.recovered++
	}
	o.held = next
	return next.Access, nil
}

// tryRefresh needs the lock.
func (o *oauthClient) tryRefresh() (oauthAnswer, error) {
	next, err := o.tryPost(o.server.TokenEndpoint, formType, o.refreshForm(o.held).Encode())
	switch {
	case err != nil || next.status == http.StatusOK:
		return next, err
	case next.status >= http.StatusInternalServerError:
		return next, errors.New(next.Description)
	}
	o.ended = fmt.Errorf("a client has lost its authorization to %d %s: %s", next.status, next.Error, next.Description)
	o.t.Error(o.ended)
	return next, o.ended
}

// loseAnswer spends the refresh token, and leaves the client with only that. Its requests wait until resume.
func (o *oauthClient) loseAnswer() (resume func()) {
	o.mu.Lock()
	o.lost, _ = o.tryRefresh() // One that fails is not counted as recovered.
	o.held.Access = ""
	return o.mu.Unlock
}

// revokeSpare revokes another authorization of the same client, by the client's word and an operator's in turn.
func (u *soaker) revokeSpare() {
	o, before := u.oauth, u.oauth.shutOut
	u.await("is shut out while their token lasts", func() bool {
		code, verifier := o.code(u.member.person)
		expires := time.Now().Add(soakLifetime)
		spare := o.granted(o.redeem(code, verifier))
		session := u.front.bare(spare.Access, u.era, "/mcp")
		defer session.http.CloseIdleConnections()
		call := func(id string) int {
			response := session.start("1", mcpwire.MethodCallTool, `{"name":"common__run","arguments":`+withID(id)+`}`)
			if response.StatusCode == http.StatusOK {
				response.last()
			}
			response.Body.Close()
			return response.StatusCode
		}
		id := u.newID()
		call(id)
		if o.revoked = append(o.revoked, spare); len(o.revoked)%2 == 0 {
			wantSame(u.t, "revoking", o.revoke(spare.Refresh).status, http.StatusOK)
		} else {
			ask(u.front.shell, adminapi.RevokeAuthorization, adminapi.AuthorizationRef{ID: spare.Refresh})
		}
		for _, g := range u.gateways {
			session.url = g.url + "/mcp"
			wantSame(u.t, "a call of a revoked authorization", call("revoked-"+u.newID()), http.StatusUnauthorized)
		}
		if time.Now().Before(expires) && u.common.runs(id) > 0 {
			o.shutOut++
		}
		return o.shutOut > before
	})
}

// checkAuthorizations finds any that a crash has brought back.
func (u *soaker) checkAuthorizations() {
	o := u.oauth
	for _, spare := range o.revoked {
		o.wantRefused("the refresh of a revoked authorization", o.refresh(spare), "invalid_grant")
	}
	if left := u.front.authorizations(u.name); len(left) != 1 || !strings.Contains(o.held.Refresh, left[0].ID) {
		u.t.Errorf("%s should have only their first authorization, and has %+v", u.name, left)
	}
	u.wantExercised(map[string]int64{
		"laps with a token": u.withToken.laps.Load(), "refreshes at a 401": o.refreshes - o.recovered,
		"lost answers that were recovered": o.recovered, "revocations": o.shutOut,
	})
}

//go:build unix

package e2e

import (
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// soakAccount is one user's account at the tracker.
type soakAccount struct {
	// ledger has the calls that came with its tokens.
	ledger ledger
	// connections counts its sign-ins, and blocked the calls that waited in vain for another gateway's lease.
	connections, blocked atomic.Int64
	ending               atomic.Pointer[accountEnding]

	// The rest is the tracker's.

	refreshes, refusals atomic.Int64
	// refuseNext has the next call refused, however good its token. refusedTwice is set if a request was refused again.
	refuseNext, refusedTwice atomic.Bool
	newest                   atomic.Pointer[issuedToken]
	// hold, if set, keeps back the answer to its next refresh until it is closed.
	hold atomic.Pointer[chan struct{}]
}

// accountEnding is a call's demand to connect again.
type accountEnding struct {
	answer
	connection int64
}

// noteFailure takes a call that began under one of the account's connections.
func (a *soakAccount) noteFailure(failed answer, connection int64, took time.Duration) {
	switch {
	case failed.failure.Code == "ACCOUNT_REQUIRED" && connection == a.connections.Load():
		a.ending.Store(&accountEnding{failed, connection})
	case failed.failure.Details.Reason == "busy" && took >= oauthclient.MaxRefresh/2: // It may have joined a wait that had begun.
		a.blocked.Add(1)
	}
}

func (u *soaker) connectAccount(link string) {
	u.member.connectAt(u.tracker.Provider, link)
	u.account.refusedTwice.Store(false)
	u.account.connections.Add(1)
}

// mendAccount connects again if a call has asked for that, which only two things may cause.
func (u *soaker) mendAccount() {
	ending := u.account.ending.Swap(nil)
	if ending == nil || ending.connection != u.account.connections.Load() {
		return
	}
	// A token is stored before it is used, so only one that the tracker never got can have died with a gateway.
	newest := u.account.newest.Load()
	lost := newest.refreshed && !newest.used.Load() && newest.kills < u.tracker.kills.Load()
	// A gateway that stalls between its two tries can send an expired token both times.
	refused := ending.failure.Details.Reason == "refused" && u.account.refusedTwice.Load()
	if !lost && !refused {
		u.t.Fatalf("%s has lost their account: %s", u.name, ending.text)
	}
	u.connectAccount(ending.failure.Details.URL)
}

// refuseToken has a gateway refresh at once, and send a call for the second time.
func (u *soaker) refuseToken() {
	u.account.refuseNext.Store(true)
	u.await("has a call refused", func() bool { return !u.account.refuseNext.Load() })
}

// holdRefresh returns once the provider has rotated the user's token, and keeps its answer back until release.
func (u *soaker) holdRefresh() (release func()) {
	released := make(chan struct{})
	u.account.hold.Store(&released)
	u.refuseToken()
	u.await("has a refresh under way", func() bool { return u.account.hold.Load() == nil })
	return func() { close(released) }
}

func (u *soaker) checkAccount() {
	a := u.account
	wantSame(u.t, "the account of "+u.name, u.member.account("tracker").Status, adminapi.AccountConnected)
	u.t.Logf("%s connected %d times, and had %d calls held up by a lease", u.name, a.connections.Load(), a.blocked.Load())
	u.wantExercised(map[string]int64{
		"calls in their account": int64(len(u.answered[a.ledger])), "refreshes at the provider": a.refreshes.Load(), "refused tokens": a.refusals.Load(),
	})
}

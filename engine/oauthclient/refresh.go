package oauthclient

import (
	"context"
	"net/url"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	// lockTimeout outlasts the lease of a process that died while it refreshed.
	lockTimeout = 2 * MaxRefresh
	// heldFor leaves a keeper the time to unlock.
	heldFor = MaxRefresh - 2*time.Second
	// keepTrying is how long an unsaved grant is offered to the keeper with no call to prompt it.
	keepTrying = time.Hour
)

// unsaved is a refreshed grant that the keeper has not taken yet. Its refresh token may be the only one that works.
type unsaved struct {
	grant, replaces *Grant
	since           time.Time
}

// renewal is the work of replacing the access token stale.
func (s *source) renewal(stale string) func() (*Grant, error) {
	return func() (*Grant, error) {
		now := time.Now()
		grant, err := s.keeper.Load()
		switch paused := s.paused.Load(); {
		case err != nil:
			return nil, err
		case grant != nil && grant.AccessToken != stale && !grant.Ended && !grant.dying(now):
			return grant, nil
		case paused.holds(stale, now):
			return nil, paused.failure(now)
		case grant != nil && grant.Refused && grant.AccessToken == stale && s.hopeless(grant, now):
			return nil, s.keeper.Required(whyRefused)
		}
		grant, err = s.locked(func(ctx context.Context, newest *Grant) (*Grant, error) { return s.refresh(ctx, newest, stale) })
		if err == nil || fault.Is(err, fault.AccountRequired) {
			return grant, err
		}
		now = time.Now()
		paused := s.paused.Load().after(stale, err, now)
		s.paused.Store(paused)
		return nil, paused.failure(now)
	}
}

// hopeless reports whether a refresh cannot be had, or has just been of no use. A server that greets anyone clears
// Refused with each new session, so the latest refusals count too.
func (s *source) hopeless(grant *Grant, now time.Time) bool {
	return grant.RefreshToken == "" || now.Sub(grant.Issued) < refusedPause && (grant.Refused || now.Sub(s.refusals[0]) < refusedPause)
}

// refresh runs under the lock.
func (s *source) refresh(ctx context.Context, grant *Grant, stale string) (*Grant, error) {
	now := time.Now()
	switch {
	case grant.AccessToken != stale && (!grant.dying(now) || grant.RefreshToken == ""):
		return grant, nil
	case s.hopeless(grant, now):
		return nil, s.refuse(ctx, grant, whyRefused)
	}
	if deadline, _ := ctx.Deadline(); deadline.Sub(now) < requestTimeout {
		return nil, s.server.busy("Storing your token for %q was slow. Try again.", s.server.Name) // An answer that is cut off is lost.
	}
	answer, err := s.server.requestTokens(ctx, grant.Issuer, grant.Terms, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {grant.RefreshToken}})
	switch {
	case codeOf(err) == invalidGrant:
		ended := *grant
		ended.AccessToken, ended.RefreshToken, ended.Ended, ended.Refused = "", "", true, false
		if err := s.saveRefreshed(ctx, grant, &ended); err != nil {
			return nil, err
		}
		return nil, s.keeper.Required(whyEnded)
	case codeOf(err) == invalidClient && grant.Terms.Client.Registered:
		s.server.forget(ctx, grant.Issuer, grant.Terms)
		s.paused.Store(&pause{token: grant.AccessToken, until: now.Add(refusedPause), err: s.keeper.Required(whyUnregistered)})
		return nil, s.refuse(ctx, grant, whyUnregistered)
	case err != nil:
		return nil, public(err)
	}
	next := grant.with(answer)
	s.paused.Store(nil)
	return next, s.saveRefreshed(ctx, grant, next)
}

// refuse marks a grant, and returns the failure for its owner.
func (s *source) refuse(ctx context.Context, grant *Grant, why string) error {
	if _, err := s.amend(ctx, grant, markRefused); err != nil {
		return err
	}
	return s.keeper.Required(why)
}

// amendment is the work of changing the stored grant's marks. Edit changes a copy, and reports whether it did.
func (s *source) amendment(edit func(*Grant) bool) func() (*Grant, error) {
	return func() (*Grant, error) {
		grant, err := s.keeper.Load()
		if err == nil {
			err = s.usable(grant, time.Now())
		}
		if err != nil || !edit(new(*grant)) {
			return grant, err
		}
		return s.locked(func(ctx context.Context, newest *Grant) (*Grant, error) { return s.amend(ctx, newest, edit) })
	}
}

func (s *source) amend(ctx context.Context, grant *Grant, edit func(*Grant) bool) (*Grant, error) {
	next := new(*grant)
	if !edit(next) {
		return grant, nil
	}
	if next.Refused && !grant.Refused {
		s.refusals = [2]time.Time{s.refusals[1], time.Now()}
	}
	return next, s.server.ownFailure("Storing your account", s.keeper.Save(ctx, next))
}

// locked runs work on the newest grant while no other process may change it. An unsaved grant is saved first.
func (s *source) locked(work func(context.Context, *Grant) (*Grant, error)) (*Grant, error) {
	defer s.saveLater()
	waiting, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	newest, unlock, err := s.keeper.Lock(waiting)
	if err != nil {
		if fault.Is(err, fault.AccountRequired) {
			s.unsaved = nil
		}
		return nil, s.server.ownFailure("Reading your account", err)
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(context.Background(), heldFor)
	defer cancel()
	if s.unsaved.follows(newest) {
		rescued := *s.unsaved.grant
		rescued.Wanted = newest.Wanted
		if err := s.savePersistently(ctx, &rescued); err != nil {
			return nil, err
		}
		newest = &rescued
	}
	s.unsaved = nil
	if err := s.usable(newest, time.Now()); err != nil {
		return nil, err
	}
	return work(ctx, newest)
}

// follows reports whether u, which may be nil, is newer than the stored grant. Another process that found the old
// refresh token spent has taken the account for ended.
func (u *unsaved) follows(stored *Grant) bool {
	if u == nil || stored == nil || stored.ID != u.grant.ID {
		return false
	}
	return stored.AccessToken == u.replaces.AccessToken && stored.RefreshToken == u.replaces.RefreshToken || stored.Ended && !u.grant.Ended
}

func (s *source) saveRefreshed(ctx context.Context, old, next *Grant) error {
	s.unsaved = &unsaved{grant: next, replaces: old, since: time.Now()}
	return s.savePersistently(ctx, next)
}

// savePersistently tries for as long as the lock is held, since the next holder would spend the old refresh token again.
func (s *source) savePersistently(ctx context.Context, grant *Grant) error {
	for failures := 0; ; failures++ {
		err := s.keeper.Save(ctx, grant)
		if err == nil || fault.Is(err, fault.AccountRequired) {
			s.unsaved = nil
			return err
		}
		select {
		case <-time.After(syncs.Backoff(50*time.Millisecond, time.Second, failures)):
		case <-ctx.Done():
			failure := fault.New(fault.UpstreamUnavailable, "Your new token for %q could not be stored, and is not used until it is. Try again later.", s.server.Name)
			failure.Private = err.Error()
			return failure
		}
	}
}

// saveLater comes back to an unsaved grant, even if no call does.
func (s *source) saveLater() {
	if s.unsaved == nil || time.Since(s.unsaved.since) > keepTrying || s.reminder {
		return
	}
	s.reminder = true
	time.AfterFunc(time.Second, func() {
		_, _ = s.flights.run(context.Background(), "", s.spawn, func() (*Grant, error) {
			if s.reminder = false; s.unsaved == nil {
				return nil, nil
			}
			return s.locked(func(_ context.Context, newest *Grant) (*Grant, error) { return newest, nil })
		})
	})
}

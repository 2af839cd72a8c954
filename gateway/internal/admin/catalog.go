package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/plan"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// maxWait bounds how long an apply waits for devices.
const maxWait = 30 * time.Minute

func (s *Server) candidate(ctx context.Context, named adminapi.Candidate) (*live.Candidate, error) {
	switch {
	case named.Sources != nil && named.Rollback == 0:
		return s.Catalog.Compile(ctx, named.Sources)
	case named.Sources == nil && named.Rollback > 0:
		return s.Catalog.Recall(ctx, named.Rollback)
	}
	return nil, errors.New("send either sources or the version to roll back to")
}

func (s *Server) plan(ctx context.Context, who auth.Principal, request adminapi.PlanRequest) (plan.Plan, error) {
	if request.Rollback != 0 || request.Replay != 0 {
		if err := admins.admit(who); err != nil {
			return plan.Plan{}, err
		}
	}
	candidate, err := s.candidate(ctx, request.Candidate)
	if err == nil {
		err = s.DB.Sync(ctx)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	var since time.Time
	if request.Replay != 0 {
		since = time.Now().Add(-time.Duration(request.Replay)).UTC()
		s.Audit.EndMerging()
		_ = s.Audit.Flush(ctx) // What cannot be written yet is left out, and status says that the log is behind.
	}
	p, err := s.Catalog.Plan(ctx, candidate, s.world(ctx), since)
	if err != nil {
		return plan.Plan{}, err
	}
	return *p, nil
}

func (s *Server) world(ctx context.Context) plan.World {
	sessions, pins := s.Proxy.Usage(ctx)
	world := plan.World{Claims: s.Auth.Claims(), Devices: s.Fleet.PlanDevices(), Pins: pins}
	for i, device := range world.Devices {
		world.Devices[i].Sessions = sessions[device.ID]
	}
	world.Accounts, world.KnowsAccounts = s.Accounts.ForPlan(), true
	return world
}

func (s *Server) apply(ctx context.Context, who auth.Principal, request adminapi.ApplyRequest) (adminapi.Applied, error) {
	if time.Duration(request.Wait) > maxWait {
		return adminapi.Applied{}, errors.New("an apply waits at most 30m for devices: give a shorter --wait")
	}
	applied, err := s.applyCandidate(ctx, who, request)
	if err != nil {
		origin := live.OriginApply
		if request.Rollback != 0 {
			origin = live.OriginRollback
		}
		s.Catalog.Reject(ctx, who.User, origin, err)
		return adminapi.Applied{}, err
	}
	result := adminapi.Applied{Version: applied.Version, Digest: applied.Catalog.Digest(), Changed: applied.Changed, WatchPaused: s.Catalog.Status().WatchPaused}
	if request.Wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, time.Duration(request.Wait))
		defer cancel()
		result.Unacknowledged = s.Fleet.AwaitAcks(waiting, applied.Version)
	}
	return result, nil
}

func (s *Server) applyCandidate(ctx context.Context, who auth.Principal, request adminapi.ApplyRequest) (live.Applied, error) {
	candidate, err := s.candidate(ctx, request.Candidate)
	if err != nil {
		return live.Applied{}, err
	}
	if request.Digest != "" && request.Digest != candidate.Catalog.Digest() {
		return live.Applied{}, refuse(http.StatusConflict, "these sources no longer mean what was planned: the saved plan was edited, or the gateway upgraded. Plan again")
	}
	applied, err := s.Catalog.Apply(ctx, candidate, live.Change{
		Author: who.User, Credential: who.Credential, Client: who.Client, Commit: request.Commit, Message: request.Message, Base: (*live.Base)(request.Base),
	})
	if errors.Is(err, live.ErrStale) {
		return live.Applied{}, refuse(http.StatusConflict, "%v", err)
	}
	return applied, err
}

func (s *Server) history(ctx context.Context, _ auth.Principal, request adminapi.HistoryRequest) ([]adminapi.Version, error) {
	if request.Limit < 0 {
		return nil, errors.New("the limit cannot be negative")
	}
	stored, err := s.Catalog.History(ctx)
	if request.Limit > 0 {
		stored = stored[:min(request.Limit, len(stored))]
	}
	versions := make([]adminapi.Version, len(stored))
	for i, v := range stored {
		versions[i] = adminapi.Version(v)
	}
	return versions, err
}

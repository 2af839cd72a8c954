package enrol

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// maxOwned bounds the devices of one user. A revoked device stays in memory, so maxEnrolments bounds how many a user
// who is no admin enrols in the time that one is kept.
const maxOwned, maxEnrolments = 1000, 5000

// permit is an approval to enrol, and the write that uses it up.
type permit struct {
	approval
	profile edgeproto.Profile
	spend   records.Write
}

func (s *Service) permitFor(ctx context.Context, request edgeproto.EnrolRequest) (permit, error) {
	if request.JoinToken == "" && request.DeviceCode == "" {
		return permit{}, errUnknown
	}
	if request.JoinToken == "" {
		row, err := s.requestWith(ctx, request.DeviceCode)
		if err != nil {
			return permit{}, err
		}
		if row.Value.Approval == nil || !row.Value.PublicKey.Equal(request.Proof.PublicKey) {
			return permit{}, edgeproto.Refuse(edgeproto.ReasonDenied, "this key has not been approved")
		}
		return permit{*row.Value.Approval, row.Value.Profile, s.requests.Deleting(row.Key).At(row.Revision)}, nil
	}
	row, err := s.joinTokens.Row(ctx, hashOf(strings.TrimSpace(request.JoinToken)))
	if errors.Is(err, records.ErrNotFound) {
		return permit{}, edgeproto.Refuse(edgeproto.ReasonBadToken, "the join token is wrong, used up or expired: get another from `fentaris edge token`")
	} else if err != nil {
		return permit{}, err
	}
	if err := request.Profile.Validate(); err != nil {
		return permit{}, edgeproto.Refuse(edgeproto.ReasonBadRequest, "%v", err)
	}
	spend := s.joinTokens.Deleting(row.Key)
	row.Value.Uses--
	if row.Value.Uses > 0 {
		spend = s.joinTokens.Putting(row.Key, row.Value)
	}
	return permit{row.Value.Approval, request.Profile, spend.At(row.Revision)}, nil
}

// Enrol adds a device that has a join token or an approved code. One that repeats its request gets new tokens.
func (s *Service) Enrol(ctx context.Context, request edgeproto.EnrolRequest) (answer edgeproto.Enrolment, _ error) {
	id, err := s.nonces.verify(request.Proof, edgeproto.PathEnrol)
	if err != nil {
		return answer, err
	}
	err = records.Retry(ctx, func() error {
		device, err := s.records.Get(ctx, id)
		switch {
		case errors.Is(err, records.ErrNotFound):
			device, answer.Tokens, err = s.create(ctx, id, request)
		case err == nil:
			answer.Tokens, err = s.reissue(ctx, id, request.Proof.Nonce, "")
		}
		answer.DeviceID, answer.Tenant = id, s.options.DB.Tenant()
		answer.Name, answer.Owner, answer.Pools = device.Name, device.Owner, device.Pools
		return err
	})
	return answer, err
}

// checkNeverRevoked refuses a key that was revoked, however long ago.
func (s *Service) checkNeverRevoked(ctx context.Context, id string) error {
	if device := s.Get(id); device != nil && device.Revoked() {
		return ErrRevoked
	}
	_, err := s.revocations.Get(ctx, id)
	if errors.Is(err, records.ErrNotFound) {
		return nil
	}
	return cmp.Or[error](err, ErrRevoked)
}

// create spends the permit, takes the name and stores the device in one commit.
func (s *Service) create(ctx context.Context, id string, request edgeproto.EnrolRequest) (device Device, tokens edgeproto.Tokens, err error) {
	if err := s.checkNeverRevoked(ctx, id); err != nil {
		return device, tokens, err
	}
	// Strangers are turned away before the queue, so that they cannot hold it up.
	if _, err := s.permitFor(ctx, request); err != nil && s.Get(id) == nil {
		return device, tokens, err
	}
	select {
	case s.enrolling <- struct{}{}:
		defer func() { <-s.enrolling }()
	case <-ctx.Done():
		return device, tokens, ctx.Err()
	}
	if s.Get(id) != nil {
		return device, tokens, records.ErrConflict // A repeat of this request was ahead in the queue.
	}
	permitted, err := s.permitFor(ctx, request)
	if err != nil {
		return device, tokens, err
	}
	now := time.Now()
	device = Device{Profile: permitted.profile, Grant: permitted.Grant, PublicKey: request.Proof.PublicKey, Enrolled: now.UTC(), Version: 1}
	device.Tags = sortedSet(device.Tags)
	if err := s.admit(ctx, &device, permitted.approval); err != nil {
		return device, tokens, err
	}
	var stored credentials
	if tokens, err = stored.rotate(id, request.Proof.Nonce, now); err != nil {
		return device, tokens, err
	}
	err = s.options.DB.Commit(ctx, permitted.spend,
		s.names.Creating(Fold(device.Name), id), s.records.Creating(id, device), s.credentials.Putting(id, stored))
	if err == nil {
		s.options.Audit(auth.Principal{User: permitted.By, Credential: permitted.Credential, Client: permitted.Client}, "device.enrol", device.Name,
			device.describe()+", key "+edgeproto.Fingerprint(device.PublicKey))
	}
	return device, tokens, err
}

// admit says why a device with a permit still may not enrol, or else counts it.
func (s *Service) admit(ctx context.Context, device *Device, approved approval) error {
	if refusal := device.Refusal(s.catalog()); refusal != nil {
		return refusal
	}
	// The maker's key, or what gave them their role, may be news from another gateway.
	if err := s.options.DB.Sync(ctx); err != nil {
		return err
	}
	byAdmin, err := s.recheck(approved)
	if err != nil {
		s.options.Observer.Detail("device.request_failed", slog.String("device", device.Name), slog.Any("error", err))
		return edgeproto.Refuse(edgeproto.ReasonDenied,
			"whoever made this join token or approval could no longer make it: get another (`fentaris edge token list` shows the cause)")
	}
	if len(s.OwnedBy(device.Owner)) >= maxOwned {
		return edgeproto.Refuse(edgeproto.ReasonDenied, "a user owns at most %d devices: revoke one, or use a pool", maxOwned)
	}
	if _, err := s.names.Get(ctx, Fold(device.Name)); !errors.Is(err, records.ErrNotFound) {
		return cmp.Or[error](err, errNameTaken(device.Name))
	}
	if byAdmin {
		return nil
	}
	full, err := s.options.DB.Admit(ctx, enrolmentQuota(approved.By))
	if full != nil {
		return edgeproto.Refuse(edgeproto.ReasonDenied, "a user enrols at most %d devices in 90 days: ask an admin for a join token", maxEnrolments)
	}
	return err
}

func enrolmentQuota(user string) store.Quota {
	return store.Quota{Key: "enrolments/" + user, Limit: maxEnrolments, Per: revokedKept}
}

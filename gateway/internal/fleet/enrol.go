package fleet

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

// admission is leave to enrol, and the write that uses it up.
type admission struct {
	approval
	profile edgeproto.Profile
	spend   records.Write
}

func (f *Fleet) admissionFor(ctx context.Context, request edgeproto.EnrolRequest) (admission, error) {
	if request.JoinToken == "" && request.DeviceCode == "" {
		return admission{}, errUnknown
	}
	if request.JoinToken == "" {
		row, err := f.applicantOf(ctx, request.DeviceCode)
		if err != nil {
			return admission{}, err
		}
		if row.Value.Approval == nil || !row.Value.PublicKey.Equal(request.Proof.PublicKey) {
			return admission{}, edgeproto.Refuse(edgeproto.ReasonDenied, "this key has not been approved")
		}
		return admission{*row.Value.Approval, row.Value.Profile, f.applicants.Deleting(row.Key).At(row.Revision)}, nil
	}
	row, err := f.joinTokens.Row(ctx, hashOf([]byte(strings.TrimSpace(request.JoinToken))))
	if errors.Is(err, records.ErrNotFound) {
		return admission{}, edgeproto.Refuse(edgeproto.ReasonBadToken, "the join token is wrong, used up or expired: get another from `fentaris edge token`")
	} else if err != nil {
		return admission{}, err
	}
	if err := request.Profile.Validate(); err != nil {
		return admission{}, edgeproto.Refuse(edgeproto.ReasonBadRequest, "%v", err)
	}
	spend := f.joinTokens.Deleting(row.Key)
	if row.Value.Uses--; row.Value.Uses > 0 {
		spend = f.joinTokens.Putting(row.Key, row.Value)
	}
	return admission{row.Value.Approval, request.Profile, spend.At(row.Revision)}, nil
}

func (f *Fleet) enrol(ctx context.Context, request edgeproto.EnrolRequest) (answer edgeproto.Enrolment, _ error) {
	id, err := f.verify(request.Proof, edgeproto.PathEnrol)
	if err != nil {
		return answer, err
	}
	err = records.Retry(ctx, func() error {
		enrolled, err := f.enrolments.Get(ctx, id)
		switch {
		case errors.Is(err, records.ErrNotFound):
			enrolled, answer.Tokens, err = f.enrolAnew(ctx, id, request)
		case err == nil:
			answer.Tokens, err = f.reissue(ctx, id, request.Proof.Nonce, "")
		}
		answer.DeviceID, answer.Tenant = id, f.options.DB.Tenant()
		answer.Name, answer.Owner, answer.Pools = enrolled.Name, enrolled.Owner, enrolled.Pools
		return err
	})
	return answer, err
}

// checkNeverRevoked refuses a key that was revoked, however long ago.
func (f *Fleet) checkNeverRevoked(ctx context.Context, id string) error {
	if e := f.roster.get(id); e != nil && e.enrolment.Load().revoked() {
		return errRevoked
	}
	_, err := f.revocations.Get(ctx, id)
	if errors.Is(err, records.ErrNotFound) {
		return nil
	}
	return cmp.Or[error](err, errRevoked)
}

// enrolAnew spends the admission, takes the name and stores the device in one commit.
func (f *Fleet) enrolAnew(ctx context.Context, id string, request edgeproto.EnrolRequest) (enrolled enrolment, tokens edgeproto.Tokens, err error) {
	if err := f.checkNeverRevoked(ctx, id); err != nil {
		return enrolled, tokens, err
	}
	// Strangers are turned away before the queue, so that they cannot hold it up.
	if _, err := f.admissionFor(ctx, request); err != nil && f.roster.get(id) == nil {
		return enrolled, tokens, err
	}
	select {
	case f.enrolling <- struct{}{}:
		defer func() { <-f.enrolling }()
	case <-ctx.Done():
		return enrolled, tokens, ctx.Err()
	}
	if f.roster.get(id) != nil {
		return enrolled, tokens, records.ErrConflict // A repeat of this request was ahead in the queue.
	}
	admitted, err := f.admissionFor(ctx, request)
	if err != nil {
		return enrolled, tokens, err
	}
	now := time.Now()
	enrolled = enrolment{Profile: admitted.profile, Grant: admitted.Grant, PublicKey: request.Proof.PublicKey, Enrolled: now.UTC(), Version: 1}
	enrolled.Tags = sortedSet(enrolled.Tags)
	if err := f.checkNewcomer(ctx, &enrolled, admitted.approval); err != nil {
		return enrolled, tokens, err
	}
	var stored credentials
	if tokens, err = stored.rotate(id, request.Proof.Nonce, f.options.Timings, now); err != nil {
		return enrolled, tokens, err
	}
	err = f.options.DB.Commit(ctx, admitted.spend,
		f.names.Creating(fold(enrolled.Name), id), f.enrolments.Creating(id, enrolled), f.credentials.Putting(id, stored))
	if err == nil {
		f.record(auth.Principal{User: admitted.By, Credential: admitted.Credential}, "device.enrol", enrolled.Name,
			enrolled.describe()+", key "+edgeproto.Fingerprint(enrolled.PublicKey))
	}
	return enrolled, tokens, err
}

// checkNewcomer says why a device with an admission still may not enrol, or else counts it.
func (f *Fleet) checkNewcomer(ctx context.Context, enrolled *enrolment, approved approval) error {
	if refusal := standing(enrolled, f.options.Catalog.Current()); refusal != nil {
		return refusal
	}
	// The maker's key, or what gave them their role, may be news from another gateway.
	if err := f.options.DB.Sync(ctx); err != nil {
		return err
	}
	byAdmin, err := f.holds(approved)
	if err != nil {
		f.options.Observer.Detail("device.request_failed", slog.String("device", enrolled.Name), slog.Any("error", err))
		return edgeproto.Refuse(edgeproto.ReasonDenied,
			"whoever made this join token or approval could no longer make it: get another (`fentaris edge token list` shows the cause)")
	}
	if len(f.roster.ownedBy(enrolled.Owner)) >= maxOwned {
		return edgeproto.Refuse(edgeproto.ReasonDenied, "a user owns at most %d devices: revoke one, or use a pool", maxOwned)
	}
	if _, err := f.names.Get(ctx, fold(enrolled.Name)); !errors.Is(err, records.ErrNotFound) {
		return cmp.Or[error](err, errNameTaken(enrolled.Name))
	}
	if byAdmin {
		return nil
	}
	full, err := f.options.DB.Admit(ctx, enrolmentQuota(approved.By))
	if full != nil {
		return edgeproto.Refuse(edgeproto.ReasonDenied, "a user enrols at most %d devices in 90 days: ask an admin for a join token", maxEnrolments)
	}
	return err
}

func enrolmentQuota(user string) store.Quota {
	return store.Quota{Key: "enrolments/" + user, Limit: maxEnrolments, Per: revokedKept}
}

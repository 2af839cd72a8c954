package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	joinPrefix       = "fej_"
	maxTokenUses     = 100_000
	maxTokenLifetime = 365 * 24 * time.Hour
	// maxGrantsPerHour bounds the join tokens that a user with no role makes, and maxOwned the devices of one user.
	maxGrantsPerHour = 100
	maxOwned         = 1000
)

// joinToken is an approval in advance. Its key is the hash of the token.
type joinToken struct {
	Approval approval  `json:"approval"`
	Uses     int       `json:"uses"`
	Expires  time.Time `json:"expires"`
}

func (t joinToken) Expiry() time.Time { return t.Expires }

// CreateJoinToken returns a token that enrols so many devices under a grant.
func (f *Fleet) CreateJoinToken(ctx context.Context, who auth.Principal, grant Grant, uses int, life time.Duration) (string, error) {
	approved, err := f.approvalBy(who, grant)
	if err != nil {
		return "", err
	}
	if uses < 1 || uses > maxTokenUses || life <= 0 || life > maxTokenLifetime {
		return "", fault.New(fault.InputInvalid, "a join token has 1 to %d uses and lasts at most 365 days.", maxTokenUses)
	}
	if !who.IsAdmin() {
		full, err := f.options.DB.Admit(ctx, store.Quota{Key: "join_tokens/" + who.User, Limit: maxGrantsPerHour, Per: time.Hour})
		if err != nil {
			return "", err
		} else if full != nil {
			return "", fault.New(fault.RateLimited, "the limit is %d join tokens an hour: make one with more --uses.", maxGrantsPerHour)
		}
	}
	token := joinPrefix + rand.Text()
	if err := f.joinTokens.Create(ctx, hashOf([]byte(token)), joinToken{Approval: approved, Uses: uses, Expires: time.Now().Add(life)}); err != nil {
		return "", err
	}
	f.record(who, "device.token", "", fmt.Sprintf("%s, uses %d, for %s", approved.Grant.describe(), uses, life))
	return token, nil
}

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
	select {
	case f.enrolling <- struct{}{}:
		defer func() { <-f.enrolling }()
	case <-ctx.Done():
		return answer, ctx.Err()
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

// enrolAnew spends the admission, takes the name and stores the device in one commit.
func (f *Fleet) enrolAnew(ctx context.Context, id string, request edgeproto.EnrolRequest) (enrolled enrolment, tokens edgeproto.Tokens, err error) {
	admitted, err := f.admissionFor(ctx, request)
	if err != nil {
		return enrolled, tokens, err
	}
	now := time.Now()
	enrolled = enrolment{Profile: admitted.profile, Grant: admitted.Grant, PublicKey: request.Proof.PublicKey, Enrolled: now.UTC(), Version: 1}
	enrolled.Tags = sortedSet(enrolled.Tags)
	if refusal := standing(&enrolled, f.options.Catalog.Current()); refusal != nil {
		return enrolled, tokens, refusal
	}
	if len(f.roster.ownedBy(enrolled.Owner)) >= maxOwned {
		return enrolled, tokens, edgeproto.Refuse(edgeproto.ReasonDenied, "a user owns at most %d devices: revoke one, or use a pool", maxOwned)
	}
	if _, err := f.names.Get(ctx, fold(enrolled.Name)); err == nil {
		return enrolled, tokens, errNameTaken(enrolled.Name)
	} else if !errors.Is(err, records.ErrNotFound) {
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

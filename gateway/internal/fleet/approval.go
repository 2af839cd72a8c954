package fleet

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// codeLetters has no vowels, so that a code spells no word and reads aloud without doubt.
	codeLetters = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength  = 8

	// These bound what starts within the life of one code: enrolments, in all and from one address, and one user's
	// wrong guesses.
	maxApplicants, maxApplicantsPerAddress = 2000, 200
	maxGuesses                             = 10

	pollInterval = time.Second
)

// applicant is a device that waits for approval. Its key is the hash of the code that it shows.
type applicant struct {
	Profile   edgeproto.Profile `json:"profile"`
	PublicKey ed25519.PublicKey `json:"public_key"`
	Address   string            `json:"address"`
	// DeviceCode is the secret with which the device polls and enrols.
	DeviceCode hashedToken `json:"device_code"`
	Denied     bool        `json:"denied,omitzero"`
	Approval   *approval   `json:"approval,omitzero"`
}

func (a applicant) Expiry() time.Time { return a.DeviceCode.Expires }

// approval is someone's decision to let devices in.
type approval struct {
	Grant Grant `json:"grant"`
	// By and Credential say whose decision it was.
	By         string `json:"by"`
	Credential string `json:"credential"`
	// Made is zero in what an earlier release stored.
	Made time.Time `json:"made,omitzero"`
}

func (a *approval) involves(user string) bool {
	return a != nil && (a.Grant.Owner == user || a.By == user)
}

type guesses struct {
	Count int       `json:"count"`
	Until time.Time `json:"until"`
}

func (g guesses) Expiry() time.Time { return g.Until }

// Applicant is what an approver sees of a waiting device. Grant is set once it is approved.
type Applicant struct {
	edgeproto.Profile
	Grant
	Address, Fingerprint string
}

func newUserCode() string {
	code := make([]byte, codeLength)
	for i := range code {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(codeLetters)))) // The system's source never fails.
		code[i] = codeLetters[n.Int64()]
	}
	return string(code[:codeLength/2]) + "-" + string(code[codeLength/2:])
}

// codeKey forgives letter case, spaces and the dash.
func codeKey(code string) string {
	return hashOf([]byte(strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToUpper(r)
	}, code)))
}

func (f *Fleet) authorize(ctx context.Context, request edgeproto.AuthorizeRequest, from sender) (none edgeproto.Authorization, _ error) {
	id, err := f.verify(request.Proof, edgeproto.PathAuthorize)
	if err != nil {
		return none, err
	}
	if err := request.Profile.Validate(); err != nil {
		return none, edgeproto.Refuse(edgeproto.ReasonBadRequest, "%v", err)
	}
	if err := f.checkNeverRevoked(ctx, id); err != nil {
		return none, err
	}
	life := f.options.Timings.DeviceCode
	full, err := f.options.DB.Admit(ctx,
		store.Quota{Key: "device_applicants", Limit: maxApplicants, Per: life},
		store.Quota{Key: "device_applicants/" + peer.Network(from.address).String(), Limit: maxApplicantsPerAddress, Per: life})
	if err != nil {
		return none, err
	}
	if full != nil {
		advice := "use a join token"
		if from.claimed.IsValid() {
			advice += ". If all come through one proxy, an operator can name it in trusted_proxies"
		}
		return none, &edgeproto.Refusal{Reason: edgeproto.ReasonBusy, RetryAfter: edgeproto.ToMillis(full.RetryAfter), Message: fmt.Sprintf(
			"too many devices have asked to join (the limit is %d, and %d from one address): try again in %s, or %s",
			maxApplicants, maxApplicantsPerAddress, full.RetryAfter.Round(time.Second), advice)}
	}
	if taken := f.roster.named(request.Profile.Name); taken != nil && taken.id != id {
		return none, errNameTaken(request.Profile.Name)
	}
	answer := edgeproto.Authorization{
		VerificationURL: f.baseURL() + edgeproto.PathVerify, ExpiresIn: edgeproto.ToMillis(life), Interval: edgeproto.ToMillis(pollInterval),
	}
	err = records.Retry(ctx, func() error {
		answer.UserCode = newUserCode()
		answer.DeviceCode = answer.UserCode + "." + rand.Text()
		return f.applicants.Create(ctx, codeKey(answer.UserCode), applicant{
			Profile: request.Profile, PublicKey: request.Proof.PublicKey, Address: from.String(),
			DeviceCode: hashedToken{hashOf([]byte(answer.DeviceCode)), time.Now().Add(life)},
		})
	})
	return answer, err
}

func errNameTaken(name string) *edgeproto.Refusal {
	return edgeproto.Refuse(edgeproto.ReasonNameConflict, "there is already a device named %q: choose another name, or revoke that one.", name)
}

// applicantOf returns the applicant that holds a device code, unless it was turned away.
func (f *Fleet) applicantOf(ctx context.Context, deviceCode string) (records.Row[applicant], error) {
	userCode, _, _ := strings.Cut(deviceCode, ".")
	row, err := f.applicants.Row(ctx, codeKey(userCode))
	switch {
	case err != nil && !errors.Is(err, records.ErrNotFound):
		return row, err
	case !row.Value.DeviceCode.matches(deviceCode):
		return row, edgeproto.Refuse(edgeproto.ReasonExpired, "the code has expired: run `fentaris edge join` again")
	case row.Value.Denied:
		return row, edgeproto.Refuse(edgeproto.ReasonDenied, "the request to join was denied")
	}
	return row, nil
}

func (f *Fleet) poll(ctx context.Context, request edgeproto.PollRequest) (edgeproto.PollResult, error) {
	row, err := f.applicantOf(ctx, request.DeviceCode)
	return edgeproto.PollResult{Approved: row.Value.Approval != nil}, err
}

var errNoSuchCode = errors.New("no device is waiting with that code: check it, or run `fentaris edge join` again for a new one")

// Pending returns the device that waits with a code. It, Approve and Deny count a wrong code against the caller.
func (f *Fleet) Pending(ctx context.Context, who auth.Principal, code string) (Applicant, error) {
	return f.decide(ctx, who, code, nil)
}

// Approve lets the device that waits with a code enrol.
func (f *Fleet) Approve(ctx context.Context, who auth.Principal, code string, grant Grant) (Applicant, error) {
	approved, err := f.approvalBy(who, grant)
	if err != nil {
		return Applicant{}, err
	}
	found, err := f.decide(ctx, who, code, func(a *applicant) error {
		if taken := f.roster.named(a.Profile.Name); taken != nil && taken.id != edgeproto.DeviceID(a.PublicKey) {
			return fault.New(fault.NameConflict, "%s", errNameTaken(a.Profile.Name).Message)
		}
		a.Approval = &approved
		return nil
	})
	if err == nil {
		found.Grant = approved.Grant
		f.record(who, "device.approve", found.Name, fmt.Sprintf("%s, key %s, from %s", approved.Grant.describe(), found.Fingerprint, found.Address))
	}
	return found, err
}

// Deny turns away the device that waits with a code.
func (f *Fleet) Deny(ctx context.Context, who auth.Principal, code string) (Applicant, error) {
	found, err := f.decide(ctx, who, code, func(a *applicant) error {
		a.Denied = true
		return nil
	})
	if err == nil {
		f.record(who, "device.deny", found.Name, "key "+found.Fingerprint)
	}
	return found, err
}

// decide finds an undecided applicant and applies the decision, if there is one. Each attempt is charged first and
// refunded if the code is right, so that guesses made at the same time are bounded too.
func (f *Fleet) decide(ctx context.Context, who auth.Principal, code string, decision func(*applicant) error) (Applicant, error) {
	_, err := f.guesses.Upsert(ctx, who.User, func(g *guesses, found bool) error {
		if !found {
			g.Until = time.Now().Add(f.options.Timings.DeviceCode)
		}
		if g.Count++; g.Count > maxGuesses {
			wait := time.Until(g.Until)
			return fault.New(fault.RateLimited, "%d codes were wrong, which is the limit: try again in %s.", maxGuesses, wait.Round(time.Second)).
				With(fault.Details{RetryAfterMs: wait.Milliseconds()})
		}
		return nil
	})
	if err != nil {
		return Applicant{}, err
	}
	row, err := f.applicants.Row(ctx, codeKey(code))
	if errors.Is(err, records.ErrNotFound) || row.Value.Denied || row.Value.Approval != nil {
		return Applicant{}, errNoSuchCode
	}
	_, _ = f.guesses.Update(ctx, who.User, func(g *guesses) error { // At worst a right code counts as wrong.
		g.Count = max(g.Count-1, 0)
		return nil
	})
	if err == nil && decision != nil {
		if err = decision(&row.Value); err == nil {
			err = f.options.DB.Commit(ctx, f.applicants.Putting(row.Key, row.Value).At(row.Revision))
		}
	}
	if errors.Is(err, records.ErrConflict) {
		err = errNoSuchCode
	}
	if err != nil {
		return Applicant{}, err
	}
	return Applicant{Profile: row.Value.Profile, Address: row.Value.Address, Fingerprint: edgeproto.Fingerprint(row.Value.PublicKey)}, nil
}

// approvalBy checks that the caller may make a grant. An empty one is for the caller's own user.
func (f *Fleet) approvalBy(who auth.Principal, grant Grant) (approval, error) {
	if grant.Owner == "" && len(grant.Pools) == 0 {
		if who.Method == auth.ByOperator {
			return approval{}, errors.New("say whose device it is: pass --subject USER or --pool POOL")
		}
		grant.Owner = who.User
	}
	switch {
	case !who.ActsAsUser(), !who.IsAdmin() && grant.Owner != "" && grant.Owner != who.User:
		return approval{}, fault.New(fault.UnauthorizedTarget, "only an admin can enrol a device for someone else: leave out --subject.")
	case f.options.Catalog.Current().Catalog.Users[grant.Owner].Disabled:
		return approval{}, fmt.Errorf("the user %s is disabled: enable them first", grant.Owner)
	case grant.Owner != "":
		if err := auth.CheckUserName(grant.Owner); err != nil {
			return approval{}, err
		}
	}
	var err error
	if len(grant.Pools) > 0 {
		grant.Pools, err = f.checkPools(who, grant.Pools)
	}
	return approval{Grant: grant, By: who.User, Credential: who.Credential, Made: time.Now().UTC()}, err
}

// holds says why an approval could not be made today by whoever made it, or else whether they are an admin.
func (f *Fleet) holds(a approval) (byAdmin bool, _ error) {
	role, err := f.options.Users.Standing(a.By, a.Credential, a.Made)
	byAdmin = role == catalog.RoleAdmin
	cat := f.options.Catalog.Current().Catalog
	switch {
	case err != nil:
		return false, fmt.Errorf("its maker's credential no longer works: %w", err)
	case !byAdmin && (a.Grant.Owner != a.By || len(a.Grant.Pools) > 0):
		return false, fmt.Errorf("its maker, %s, is no longer an admin", a.By)
	case cat.Users[a.Grant.Owner].Disabled:
		return false, fmt.Errorf("the user %s is disabled", a.Grant.Owner)
	}
	for _, pool := range a.Grant.Pools {
		if _, declared := cat.Pools[pool]; !declared {
			return false, fmt.Errorf("there is no longer a pool %q", pool)
		}
	}
	return byAdmin, nil
}

// checkPools returns the pools as a sorted set, if the caller may put a device into them.
func (f *Fleet) checkPools(who auth.Principal, pools []string) ([]string, error) {
	if !who.IsAdmin() {
		return nil, fault.New(fault.UnauthorizedTarget, "only an admin can set a device's pools: leave out --pool, or ask one.")
	}
	for _, pool := range pools {
		if _, declared := f.options.Catalog.Current().Catalog.Pools[pool]; !declared {
			return nil, fault.New(fault.InputInvalid, "there is no pool %.70q: declare it with a `pool` block and apply that first.", pool).
				With(fault.Details{Field: "pool"})
		}
	}
	return sortedSet(pools), nil
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func (g Grant) describe() string { return fmt.Sprintf("owner %q, pools %q", g.Owner, g.Pools) }

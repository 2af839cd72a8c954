package enrol

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestWrongCodesAreBoundedForEachUserAndRightOnesAreFree(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		code := r.ask(newKey(), "laptop").UserCode
		var answered atomic.Int64
		var guessers sync.WaitGroup
		for range 3 * maxGuesses {
			guessers.Go(func() {
				if errors.Is(errOf(r.Pending(r.ctx, bob, "AAAA-AAAA")), errNoSuchCode) {
					answered.Add(1)
				}
			})
		}
		if guessers.Wait(); answered.Load() != maxGuesses {
			t.Errorf("%d guesses were answered", answered.Load())
		}
		wantCode(t, errOf(r.Approve(r.ctx, bob, code, Grant{})), fault.RateLimited)
		for range maxGuesses + 1 {
			must(r.Pending(r.ctx, alice, code))
		}
		time.Sleep(10*time.Minute + time.Second)
		must(r.Pending(r.ctx, bob, r.ask(newKey(), "laptop").UserCode))
	})
}

func TestADeviceThatAsksTooOftenWaitsEvenAfterAnEdit(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		access := must(r.join(newKey(), "laptop", r.token(Grant{Owner: "alice"}))).Tokens.Access
		for range 50 {
			must(r.Authenticate(r.ctx, access))
		}
		must(r.Update(r.ctx, alice, adminapi.DeviceUpdate{Name: "laptop", NewName: new("desk")}))
		wantRefusal(t, errOf(r.Authenticate(r.ctx, access)), edgeproto.ReasonBusy)
		time.Sleep(time.Second)
		must(r.Authenticate(r.ctx, access))
	})
}

func TestAWrongJoinTokenTakesNoPlaceInTheQueue(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		r.enrolling <- struct{}{}
		ctx, cancel := context.WithTimeout(r.ctx, time.Minute)
		defer cancel()
		r.ctx = ctx
		wantRefusal(t, errOf(r.join(newKey(), "laptop", "fej_WRONG")), edgeproto.ReasonBadToken)
	})
}

func TestWhatOneUserCanEnrolIsBounded(t *testing.T) {
	withRig(t, func(t *testing.T, r rig) {
		ctx, dave := r.ctx, auth.Principal{User: "dave", Method: auth.ByKey}
		token := must(r.CreateJoinToken(ctx, dave, Grant{}, 10, time.Hour))
		wantCode(t, errOf(r.CreateJoinToken(ctx, dave, Grant{}, maxTokenUses+1, time.Hour)), fault.InputInvalid)
		wantCode(t, errOf(r.CreateJoinToken(ctx, dave, Grant{}, 1, maxTokenLifetime+1)), fault.InputInvalid)
		wantLimit := func(err error, limit string) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), limit) {
				t.Errorf("got %v, want the limit of %s", err, limit)
			}
		}

		for range maxTokensPerHour {
			must(r.CreateJoinToken(ctx, bob, Grant{}, 1, time.Hour))
		}
		wantLimit(errOf(r.CreateJoinToken(ctx, bob, Grant{}, 1, time.Hour)), "100 join tokens an hour")

		var writes []records.Write
		for i := range maxOwned {
			writes = append(writes,
				r.joinTokens.Creating(hashOf(fmt.Sprint(i)), joinToken{Approval: approval{By: "dave"}, Expires: time.Now().Add(time.Hour)}),
				r.records.Creating(fmt.Sprint(i), Device{Profile: edgeproto.Profile{Name: fmt.Sprint(i)}, Grant: Grant{Owner: "alice"}}))
		}
		if err := r.options.DB.Commit(ctx, writes...); err != nil {
			t.Fatal(err)
		}
		wantLimit(errOf(r.CreateJoinToken(ctx, dave, Grant{}, 1, time.Hour)), "1000 join tokens")
		wantLimit(errOf(r.join(newKey(), "one more", r.token(Grant{Owner: "alice"}))), "1000 devices")

		var spending sync.WaitGroup // The uses are made at once, so that they share commits.
		for range maxEnrolments - 1 {
			spending.Go(func() { must(r.options.DB.Store().Admit(ctx, enrolmentQuota("dave"))) })
		}
		spending.Wait()
		if _, err := r.join(newKey(), "last", token); err != nil {
			t.Fatal(err)
		}
		wantLimit(errOf(r.join(newKey(), "one more", token)), "5000 devices")
	})
}

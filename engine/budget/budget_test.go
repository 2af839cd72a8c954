package budget

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func wantRefusal(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestOneUserLeavesRoomForOthersAndEveryoneKeepsALittle(t *testing.T) {
	b := ForRequests()
	wantRefusal(t, "all of her share", b.Lease("alice").TryReserve(perUser), nil)
	wantRefusal(t, "beyond it", b.Lease("alice").TryReserve(Small+1), errUser)
	wantRefusal(t, "her small message", b.Lease("alice").Reserve(t.Context(), Small), nil)
	wantRefusal(t, "another user", b.Lease("bob").TryReserve(perUser), nil)
	wantRefusal(t, "a third", b.Lease("carol").TryReserve(30<<20), errAll)
	wantRefusal(t, "what is left", b.Lease("carol").TryReserve(3*assured), nil)
	wantRefusal(t, "what is assured", b.Lease("dave").Extend(t.Context(), assured), nil)
	wantRefusal(t, "beyond that", b.Lease("dave").TryReserve(Small+1), errAll)
}

func TestAWaitEndsWithRoomOrAfterItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := ForRequests(), time.Now()
		first, call := b.Lease("alice"), b.Lease("alice")
		wantRefusal(t, "the first", first.Reserve(t.Context(), 60<<20), nil)
		call.Adopt(first)
		first.Release()
		wantRefusal(t, "while a call holds what was read", b.Lease("alice").Reserve(t.Context(), 60<<20), errUser)
		if waited := time.Since(began); waited != b.patience {
			t.Errorf("it waited %s", waited)
		}
		time.AfterFunc(time.Second, call.Release)
		wantRefusal(t, "once it is released", b.Lease("alice").Reserve(t.Context(), 60<<20), nil)
	})
}

func TestMessagesOfUnknownLengthAllArriveWithinTheLimits(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			b, random := newBudget(time.Hour), rand.New(rand.NewPCG(seed, 0))
			b.returning = time.NewTimer(time.Hour) // There is no real memory to return.
			var readers sync.WaitGroup
			for range 100 {
				user, size, pace := fmt.Sprint(random.Uint64N(1+5*seed)), random.IntN(32<<20), time.Duration(1+random.IntN(100))
				readers.Go(func() {
					lease := b.Lease(user)
					defer lease.Release()
					for read := 0; read < size; read += 1 << 20 {
						time.Sleep(pace)
						wantRefusal(t, "a reader", lease.Extend(t.Context(), read), nil)
						b.mu.Lock()
						if b.held[user] > perUser || b.shared > inAll {
							t.Errorf("seed %d: one holds %d, and all %d", seed, b.held[user], b.shared)
						}
						b.mu.Unlock()
					}
				})
			}
			if readers.Wait(); len(b.held) > 0 || b.shared != 0 {
				t.Errorf("seed %d: %v and %d are still held", seed, b.held, b.shared)
			}
		})
	}
}

func TestTheLastQuarterOfAShareGoesToThoseWhoHoldFew(t *testing.T) {
	share, total := Share{Each: 5, All: 12, Few: 2}, 0
	var got []int
	for range 5 {
		held := 0
		for ; share.Admits(held, total); total++ {
			held++
		}
		got = append(got, held)
	}
	if fmt.Sprint(got) != "[5 4 2 1 0]" {
		t.Errorf("greedy users got %v in turn", got)
	}
}

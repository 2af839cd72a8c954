// Package budget bounds what one user, and all users together, can make a gateway or an agent hold: the bytes of the
// messages in flight, and a share of anything else that is scarce.
package budget

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// Small is the size up to which a message is not counted, so that no flood of large ones holds it up.
const Small = 64 << 10

const (
	perUser = 96 << 20
	inAll   = 192 << 20
	// assured is what each user has whatever the others hold. It does not count towards inAll.
	assured = 2 << 20
	// largest is what a message of unknown length may come to, with its envelope.
	largest = 33 << 20

	// Once so much has passed and then nothing for a while, the memory goes back to the system. Go would keep it for minutes.
	worthReturning = 64 << 20
	returnAfter    = 5 * time.Second
	returnTimes    = 4
)

// The two ways to be refused.
var (
	errUser = fmt.Errorf("your messages in flight have reached the limit of %d MiB for one user", perUser>>20)
	errAll  = fmt.Errorf("the messages in flight have reached the limit of %d MiB for all users", inAll>>20)
)

// Budget counts the bytes that are in flight in one direction. Each direction needs its own, or requests could take
// all the room that their answers need.
type Budget struct {
	patience time.Duration

	mu   sync.Mutex
	held map[string]int
	// shared is the sum of what users hold beyond what is assured.
	shared int
	// freed is closed at the next release. It is nil while no one waits.
	freed chan struct{}
	// passed counts the bytes released since memory was last returned, and returns how often that has been tried since.
	passed, returns int
	returning       *time.Timer
}

// ForRequests returns a Budget with a short wait, since a request that is refused can be sent again.
func ForRequests() *Budget { return newBudget(5 * time.Second) }

// ForAnswers returns a Budget with a long wait, since an answer that is refused is lost.
func ForAnswers() *Budget { return newBudget(time.Minute) }

func newBudget(patience time.Duration) *Budget {
	return &Budget{patience: patience, held: map[string]int{}}
}

// Lease is the room that one message, or one call, has in a Budget. A nil Lease counts nothing and refuses nothing.
type Lease struct {
	budget *Budget
	user   string
	// These are guarded by the budget's lock.
	size     int
	released bool
	// retained counts those who keep the room from being given back.
	retained int
}

// Lease returns an empty lease, which must be released.
func (b *Budget) Lease(user string) *Lease { return &Lease{budget: b, user: user} }

// Another returns an empty lease of the same user and budget.
func (l *Lease) Another() *Lease {
	if l == nil {
		return nil
	}
	return l.budget.Lease(l.user)
}

// Reserve makes the lease cover a message of this size, and waits a while for room. Its error names the limit.
func (l *Lease) Reserve(ctx context.Context, size int) error { return l.await(ctx, size, size) }

// Extend is Reserve for as much as has arrived of a message whose length is unknown. It is granted only while the
// largest message would fit, so that half-read messages can never fill the budget and wait for each other.
func (l *Lease) Extend(ctx context.Context, size int) error {
	return l.await(ctx, size, max(size, largest))
}

// TryReserve is Reserve for a caller who must not wait. It counts even a small message, as one in a long queue must be.
func (l *Lease) TryReserve(size int) error {
	_, err := l.try(size, size)
	return err
}

func (l *Lease) await(ctx context.Context, size, most int) error {
	if size <= Small {
		return nil
	}
	freed, err := l.try(size, most)
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.budget.patience)
	defer cancel()
	for ; err != nil; freed, err = l.try(size, most) {
		select {
		case <-freed:
		case <-ctx.Done():
			return err
		}
	}
	return nil
}

// try grows the lease to size if there is room for most. A refusal comes with the signal to try again.
func (l *Lease) try(size, most int) (freed <-chan struct{}, err error) {
	if l == nil {
		return nil, nil
	}
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.released || size <= l.size {
		return nil, nil
	}
	held := b.held[l.user]
	switch atMost := held - l.size + most; {
	case held-l.size+size <= assured:
	case atMost > perUser:
		err = errUser
	case b.shared-beyondAssured(held)+beyondAssured(atMost) > inAll:
		err = errAll
	}
	if err == nil {
		l.resize(size)
	} else if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return b.freed, err
}

func beyondAssured(held int) int { return max(held-assured, 0) }

// resize is called with the lock held.
func (l *Lease) resize(size int) {
	b := l.budget
	before := b.held[l.user]
	after := before + size - l.size
	l.size, b.shared = size, b.shared-beyondAssured(before)+beyondAssured(after)
	if b.held[l.user] = after; after == 0 {
		delete(b.held, l.user)
	}
}

// Adopt takes over what another lease of the same user and budget holds, and leaves that one empty.
func (l *Lease) Adopt(other *Lease) {
	if l == nil || other == nil {
		return
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	if !l.released && l.budget == other.budget && l.user == other.user {
		l.size, other.size = l.size+other.size, 0
	}
}

// Retain puts off the effect of Release until done is called, for a copy of the message that may outlast its call.
func (l *Lease) Retain() (done func()) {
	if l == nil {
		return func() {}
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.retained++
	return func() {
		l.budget.mu.Lock()
		defer l.budget.mu.Unlock()
		l.retained--
		l.freeIfUnused()
	}
}

// Release gives the room back, for good. It may be called more than once.
func (l *Lease) Release() {
	if l == nil {
		return
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.released = true
	l.freeIfUnused()
}

// freeIfUnused is called with the lock held.
func (l *Lease) freeIfUnused() {
	b := l.budget
	if !l.released || l.retained > 0 || l.size == 0 {
		return
	}
	if b.passed += l.size; b.passed >= worthReturning {
		b.returnMemoryLater()
	}
	if l.resize(0); b.freed != nil {
		close(b.freed)
		b.freed = nil
	}
}

func (b *Budget) returnMemoryLater() {
	if b.returns = 0; b.returning == nil {
		b.returning = time.AfterFunc(returnAfter, b.returnMemory)
	} else {
		b.returning.Reset(returnAfter)
	}
}

// returnMemory runs several times, since pools and stopped timers hold on to buffers for a while.
func (b *Budget) returnMemory() {
	debug.FreeOSMemory()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.returns++; b.returns < returnTimes {
		b.returning.Reset(returnAfter)
	} else if b.shared == 0 { // Or else the next release has more to return.
		b.passed = 0
	}
}

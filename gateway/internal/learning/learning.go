// Package learning keeps what people's calls have taught each toolset's search, for all gateways and across restarts.
// What a lesson is, and how it counts, is in package search.
package learning

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

const (
	// savePause is the least time between two rounds of writes, and saveWait the most that one may take.
	savePause, saveWait = 500 * time.Millisecond, 10 * time.Second
	// appliedBySearch is how many other people's new lessons a search takes in itself. The rest follow in the background.
	appliedBySearch = 8
)

// Options are the parts that a Store works with.
type Options struct {
	DB       *records.DB
	Users    interface{ Valid(auth.Principal) bool }
	Observer *observe.Observer
}

// Store holds everyone's lessons. A call only notes its own: they are saved in the background.
type Store struct {
	Options
	stored  *records.Cache[record]
	changed syncs.Signal
	stop    func()
	// saving puts rounds of writes, and Forget, in order.
	saving sync.Mutex

	mu      sync.Mutex
	classes map[string]*class
}

// Open loads what has been learned. The Store must be closed.
func Open(ctx context.Context, options Options) (*Store, error) {
	stored, err := records.NewCache[record](ctx, options.DB, kind)
	if err != nil {
		return nil, err
	}
	s := &Store{Options: options, stored: stored, changed: syncs.NewSignal(), classes: map[string]*class{}}
	stored.OnChange(func(key string, _, _ *record) { s.outdate(key) })
	all := maps.Collect(stored.All())
	// A memory that is full keeps those who came last.
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b string) int { return all[a].Updated.Compare(all[b].Updated) }) {
		s.outdate(key)
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var task sync.WaitGroup
	task.Go(func() { s.changed.Serve(running, savePause, func() { s.catchUp(running) }) })
	s.stop = func() {
		cancel()
		task.Wait()
	}
	return s, nil
}

// Close saves what is left.
func (s *Store) Close() {
	s.stop()
	s.save()
}

func (s *Store) class(toolset string) *class {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.classes[toolset] == nil {
		s.classes[toolset] = newClass(toolset, func(user string) *search.Lessons {
			stored, found := s.stored.Lookup(keyOf(toolset, user))
			if !found {
				return nil
			}
			lessons, _ := stored.read() // What cannot be read counts for nothing.
			return lessons
		})
	}
	return s.classes[toolset]
}

func (s *Store) allClasses() []*class {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.classes))
}

func (s *Store) outdate(key string) {
	toolset, user := splitKey(key)
	s.class(toolset).outdate(user)
	s.changed.Raise()
}

// Teach notes what a person's call has changed.
func (s *Store) Teach(toolset string, who auth.Principal, change Change) {
	if !change.made {
		return
	}
	if nowFull := s.class(toolset).add(draft{who, change}); nowFull {
		s.Observer.Warn("search.learning_full", slog.String("toolset", toolset), slog.Int("limit", maxTeachers))
	}
	s.changed.Raise()
}

// For returns what counts for a person's searches on a toolset.
func (s *Store) For(toolset, user string) search.Advice {
	c := s.class(toolset)
	c.apply(user)
	for range appliedBySearch {
		if !c.applyNext() {
			break
		}
	}
	return c.memory.For(user)
}

func (s *Store) catchUp(ctx context.Context) {
	s.save()
	for _, c := range s.allClasses() {
		for more := true; more && ctx.Err() == nil; {
			more = c.applyNext()
		}
	}
}

// save writes each person's draft. After a failure the rest wait for the next round.
func (s *Store) save() {
	s.saving.Lock()
	defer s.saving.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), saveWait)
	defer cancel()
	for _, c := range s.allClasses() {
		for _, user := range c.drafters() {
			err := s.write(ctx, c.toolset, c.take(user))
			if err != nil {
				s.Observer.Detail("search.lessons_unsaved", slog.String("toolset", c.toolset), slog.String("error", err.Error()))
			}
			retry := err != nil && !errors.Is(err, errUnreadable)
			if c.settle(retry); retry {
				s.changed.Raise()
				return
			}
		}
	}
}

// write drops the draft of someone who has been revoked since, perhaps through another gateway.
func (s *Store) write(ctx context.Context, toolset string, d draft) error {
	if !s.Users.Valid(d.who) {
		return nil
	}
	_, err := s.stored.Upsert(ctx, keyOf(toolset, d.who.User), func(r *record, _ bool) error { return r.update(&d, time.Now()) })
	return err
}

// Forget drops all that a person has taught.
func (s *Store) Forget(ctx context.Context, user string) (err error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	err = s.DB.Sync(ctx)
	for _, c := range s.allClasses() {
		if c.has(user) {
			c.take(user)
			err = errors.Join(err, s.stored.Delete(ctx, keyOf(c.toolset, user)))
			c.settle(false)
		}
	}
	s.changed.Raise()
	return err
}

// Package learning keeps what people's calls have taught each toolset's search, for all gateways and across restarts.
// What a lesson is, and how it counts, is in package search.
package learning

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/syncs"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

const (
	kind = "lessons"
	// lifetime is how long a person's lessons outlast the last that they taught.
	lifetime = 90 * 24 * time.Hour
	// maxTeachers bounds the pairs of a toolset and a person. Past it, only those who have taught before still do.
	maxTeachers = 5000
	// savePause is the least time between two rounds of writes, and saveWait the most that one may take.
	savePause, saveWait = 500 * time.Millisecond, 10 * time.Second
)

// record is stored under a teacher's key.
type record struct {
	Lessons search.Lessons `json:"lessons"`
	Updated time.Time      `json:"updated"`
}

// Expiry implements records.Expiring.
func (r record) Expiry() time.Time { return r.Updated.Add(lifetime) }

// teacher is one person on one toolset.
type teacher struct{ toolset, user string }

func (t teacher) key() string { return t.toolset + "/" + t.user }

func teacherAt(key string) (t teacher) {
	t.toolset, t.user, _ = strings.Cut(key, "/")
	return t
}

// Store holds everyone's lessons. A call only notes its own: they are saved in the background.
type Store struct {
	stored   *records.Cache[record]
	observer *observe.Observer
	changed  syncs.Signal
	stop     func()
	// saving puts rounds of writes, and Forget, in order. Applying does so for the updates of memories.
	saving, applying sync.Mutex

	mu       sync.Mutex
	memories map[string]*search.Memory
	unsaved  map[teacher]*search.Lessons
	// known has everyone with lessons, and stale those whose part of a memory is out of date.
	known, stale map[teacher]bool
	full         bool
}

// Open loads what has been learned. The Store must be closed.
func Open(ctx context.Context, db *records.DB, observer *observe.Observer) (*Store, error) {
	stored, err := records.NewCache[record](ctx, db, kind)
	if err != nil {
		return nil, err
	}
	s := &Store{
		stored: stored, observer: observer, changed: syncs.NewSignal(), memories: map[string]*search.Memory{},
		unsaved: map[teacher]*search.Lessons{}, known: map[teacher]bool{}, stale: map[teacher]bool{},
	}
	stored.OnChange(func(key string, _, _ *record) { s.outdate(teacherAt(key)) })
	for key := range stored.All() {
		s.outdate(teacherAt(key))
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var task sync.WaitGroup
	task.Go(func() {
		s.changed.Serve(running, savePause, func() {
			s.apply()
			s.save()
		})
	})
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

func (s *Store) outdate(t teacher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[t], s.stale[t] = true, true
	s.changed.Raise()
}

// Teach notes that some searches of a person led to a call of a tool.
func (s *Store) Teach(toolset, user string, searches []Search, called search.ToolID) {
	if t := (teacher{toolset, user}); len(searches) > 0 && s.note(t, searches, called) {
		s.observer.Warn("search.learning_full", slog.Int("limit", maxTeachers))
	}
}

// note reports whether this is the first lesson for which there is no room.
func (s *Store) note(t teacher, searches []Search, called search.ToolID) (nowFull bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known[t] {
		wasFull := s.full
		if s.full = len(s.known) >= maxTeachers; s.full {
			return !wasFull
		}
	}
	if s.unsaved[t] == nil {
		s.unsaved[t] = &search.Lessons{}
	}
	for _, earlier := range searches {
		s.unsaved[t].Teach(earlier.query, called, !slices.Contains(earlier.shown, called))
	}
	s.known[t], s.stale[t] = true, true
	s.changed.Raise()
	return false
}

// For returns what counts for a person's searches on a toolset, with all that this gateway has been taught so far.
func (s *Store) For(toolset, user string) search.Advice {
	s.apply()
	return s.memory(toolset).For(user)
}

func (s *Store) memory(toolset string) *search.Memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memories[toolset] == nil {
		s.memories[toolset] = &search.Memory{}
	}
	return s.memories[toolset]
}

// apply brings the memories up to date.
func (s *Store) apply() {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.mu.Lock()
	stale := s.stale
	s.stale = map[teacher]bool{}
	s.mu.Unlock()
	for t := range stale {
		s.memory(t.toolset).Set(t.user, s.lessonsOf(t))
	}
}

// lessonsOf joins the stored and the unsaved. It is nil if there are none.
func (s *Store) lessonsOf(t teacher) *search.Lessons {
	var all search.Lessons
	stored, found := s.stored.Lookup(t.key())
	all.Add(&stored.Lessons)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.unsaved[t] != nil:
		all.Add(s.unsaved[t])
	case !found && !s.stale[t]:
		delete(s.known, t)
		return nil
	}
	return &all
}

// save writes each teacher's unsaved lessons. After a failure the rest wait for the next round.
func (s *Store) save() {
	s.saving.Lock()
	defer s.saving.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), saveWait)
	defer cancel()
	for _, t := range s.unsavedTeachers() {
		lessons := s.take(t)
		_, err := s.stored.Upsert(ctx, t.key(), func(r *record, _ bool) error {
			r.Lessons.Add(lessons)
			r.Updated = time.Now()
			return nil
		})
		if err != nil {
			s.putBack(t, lessons)
			s.observer.Detail("search.lessons_unsaved", slog.String("error", err.Error()))
			return
		}
	}
}

func (s *Store) unsavedTeachers() []teacher {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.unsaved))
}

func (s *Store) take(t teacher) *search.Lessons {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.unsaved, t)
	return s.unsaved[t]
}

func (s *Store) putBack(t teacher, lessons *search.Lessons) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if newer := s.unsaved[t]; newer != nil {
		lessons.Add(newer)
	}
	s.unsaved[t], s.known[t], s.stale[t] = lessons, true, true
	s.changed.Raise()
}

// Forget drops all that a person has taught.
func (s *Store) Forget(ctx context.Context, user string) (err error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, t := range s.unsavedTeachers() {
		if t.user == user {
			s.take(t)
			s.outdate(t)
		}
	}
	for key := range s.stored.All() {
		if teacherAt(key).user == user {
			err = errors.Join(err, s.stored.Delete(ctx, key))
		}
	}
	return err
}

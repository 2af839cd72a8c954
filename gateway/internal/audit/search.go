package audit

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// searchWindow is how many entries one query passes over, between two looks at the clock.
	searchWindow = 10_000
	// narrowSpan is how many entries' times can be walked over in a small part of a page's time.
	narrowSpan = 2 * searchWindow
	// maxPageBytes of arguments end a page early.
	maxPageBytes = 512 << 10
)

// Search asks for one page of the log. Only time is indexed, so that writing stays cheap, and a search for something rare
// takes several pages' Patience.
type Search struct {
	// Query's Limit is the page's size. With an AfterID the page is the next newer one, and otherwise the next older.
	store.AuditQuery
	// Keep, if set, may leave an entry out or change it.
	Keep     func(store.AuditEntry) (_ store.AuditEntry, kept bool)
	Patience time.Duration
}

// Page is what a Search has found.
type Page struct {
	// Entries are newest first.
	Entries []store.AuditEntry
	// Next is the BeforeID or AfterID with which the search goes on in its direction, or 0 at the end.
	Next int64
	// Paused is set if Patience ran out, so that it is not known whether there are more. Otherwise a Next has some.
	Paused bool

	bytes int
}

// Run reads the log.
func (s Search) Run(ctx context.Context, log store.Store) (page Page, _ error) {
	deadline, newer := time.Now().Add(s.Patience), s.AfterID > 0
	left, err := s.stretch(ctx, log)
	for err == nil && left.before-left.after > 1 {
		window := store.AuditQuery{Action: s.Action, User: s.User, MCP: s.MCP, Until: s.Until, NewestFirst: !newer}
		var reached int64
		window.AfterID, window.BeforeID, reached = left.take(newer)
		if window.AfterID > 0 { // Otherwise the store would look for the start of the span.
			window.Since = s.Since
		}
		if err = s.fill(&page, log.Audit(ctx, window)); err != nil || page.Next != 0 {
			break
		}
		if left.before-left.after > 1 && !time.Now().Before(deadline) {
			page.Next, page.Paused = reached, true
			break
		}
	}
	if newer {
		slices.Reverse(page.Entries)
	}
	return page, err
}

// fill adds entries to a page, and gives it a Next at the first for which it has no room.
func (s Search) fill(page *Page, entries iter.Seq2[store.AuditEntry, error]) error {
	for entry, err := range entries {
		if err != nil {
			return err
		}
		entry, kept := s.keep(entry)
		switch {
		case !kept:
		case len(page.Entries) == s.Limit || page.bytes >= maxPageBytes:
			page.Next = page.Entries[len(page.Entries)-1].ID
			return nil
		default:
			page.Entries, page.bytes = append(page.Entries, entry), page.bytes+len(entry.Arguments)
		}
	}
	return nil
}

func (s Search) keep(entry store.AuditEntry) (_ store.AuditEntry, kept bool) {
	if kept = !entry.Time.Before(s.Since); kept && s.Keep != nil {
		return s.Keep(entry)
	}
	return entry, kept
}

// stretch is the entries between two ids, which are not in it.
type stretch struct{ after, before int64 }

// take cuts a window off the stretch's old end, or else its new one. Reached is the window's last id in that direction.
func (s *stretch) take(fromOldEnd bool) (after, before, reached int64) {
	after, before = s.after, s.before
	if fromOldEnd {
		before = min(before, after+searchWindow+1)
		s.after = before - 1
		return after, before, s.after
	}
	after = max(after, before-searchWindow-1)
	s.before = after + 1
	return after, before, s.before
}

// stretch returns what is left to search.
func (s Search) stretch(ctx context.Context, log store.Store) (stretch, error) {
	oldest, newest, err := ends(ctx, log, store.AuditQuery{})
	if err == nil && s.isNarrow(oldest, newest) {
		oldest, newest, err = ends(ctx, log, store.AuditQuery{Since: s.Since, Until: s.Until})
	}
	if s.BeforeID <= 0 {
		s.BeforeID = math.MaxInt64
	}
	return stretch{max(oldest.ID-1, s.AfterID), min(newest.ID+1, s.BeforeID)}, err
}

// isNarrow guesses whether the span of time has few enough entries to find its ends, which takes a walk over its index.
// Ids follow times only roughly, so there is no quicker way. A wrong guess costs time and loses nothing.
func (s Search) isNarrow(oldest, newest store.AuditEntry) bool {
	span, whole := cmp.Or(s.Until, newest.Time).Sub(s.Since), newest.Time.Sub(oldest.Time)
	return !s.Since.IsZero() && float64(newest.ID-oldest.ID)*min(1, span.Seconds()/max(whole.Seconds(), 1)) < narrowSpan
}

// ends returns zero entries if there are none.
func ends(ctx context.Context, log store.Store, span store.AuditQuery) (oldest, newest store.AuditEntry, err error) {
	if oldest, err = first(ctx, log, span); oldest.ID != 0 {
		span.NewestFirst = true
		newest, err = first(ctx, log, span)
	}
	return oldest, newest, err
}

func first(ctx context.Context, log store.Store, query store.AuditQuery) (store.AuditEntry, error) {
	query.Limit = 1
	for entry, err := range log.Audit(ctx, query) {
		return entry, err
	}
	return store.AuditEntry{}, nil
}

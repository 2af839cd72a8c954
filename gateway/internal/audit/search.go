package audit

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/gateway/store"
)

const (
	// searchWindow is how many entries one query passes over, between two looks at the clock.
	searchWindow = 10_000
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
}

// Run reads the log.
func (s Search) Run(ctx context.Context, log store.Store) (page Page, err error) {
	deadline, size, newer := time.Now().Add(s.Patience), 0, s.AfterID > 0
	after, before, err := s.bounds(ctx, log)
	openEnded := !newer && !s.Since.IsZero() && s.Until.IsZero()
	for err == nil && before-after > 1 && page.Next == 0 {
		window := store.AuditQuery{Action: s.Action, User: s.User, MCP: s.MCP, Until: s.Until, AfterID: after, BeforeID: before, NewestFirst: !newer}
		resume := &before
		if newer {
			window.BeforeID = min(before, after+searchWindow+1)
			after, resume = window.BeforeID-1, &after
		} else {
			window.AfterID = max(after, before-searchWindow-1)
			before = window.AfterID + 1
		}
		for entry, err := range log.Audit(ctx, window) {
			if err != nil {
				return Page{}, err
			}
			if entry, kept := s.keep(entry); !kept {
				continue
			} else if len(page.Entries) < s.Limit && size < maxPageBytes {
				page.Entries, size = append(page.Entries, entry), size+len(entry.Arguments)
				continue
			}
			page.Next = page.Entries[len(page.Entries)-1].ID
			break
		}
		if openEnded && page.Next == 0 {
			var oldest int64
			oldest, err = s.since(ctx, log, before)
			after, openEnded = max(after, oldest-1), oldest == 0
		}
		if page.Next == 0 && before-after > 1 && !time.Now().Before(deadline) {
			page.Next, page.Paused = *resume, true
		}
	}
	if newer {
		slices.Reverse(page.Entries)
	}
	return page, err
}

func (s Search) keep(entry store.AuditEntry) (_ store.AuditEntry, kept bool) {
	if kept = !entry.Time.Before(s.Since); kept && s.Keep != nil {
		return s.Keep(entry)
	}
	return entry, kept
}

// bounds returns the ids between which all that the search can find lies.
func (s Search) bounds(ctx context.Context, log store.Store) (after, before int64, _ error) {
	var span store.AuditQuery
	if !s.Since.IsZero() && !s.Until.IsZero() {
		span = store.AuditQuery{Since: s.Since, Until: s.Until}
	}
	oldest, err := first(ctx, log, span)
	if oldest.ID == 0 {
		return 0, 0, err
	}
	span.NewestFirst = true
	newest, err := first(ctx, log, span)
	if s.BeforeID <= 0 {
		s.BeforeID = math.MaxInt64
	}
	return max(oldest.ID-1, s.AfterID), min(newest.ID+1, s.BeforeID), err
}

// since returns the id before which nothing is recent enough, or 0 if the entries around an id still are. Finding it
// takes a walk over the index of all later times, so that waits until a search has come so far.
func (s Search) since(ctx context.Context, log store.Store, id int64) (int64, error) {
	if near, err := first(ctx, log, store.AuditQuery{AfterID: id - 1}); err != nil || !near.Time.Before(s.Since) {
		return 0, err
	}
	oldest, err := first(ctx, log, store.AuditQuery{Since: s.Since})
	return cmp.Or(oldest.ID, id), err
}

// first returns the zero entry if there is none.
func first(ctx context.Context, log store.Store, query store.AuditQuery) (store.AuditEntry, error) {
	query.Limit = 1
	for entry, err := range log.Audit(ctx, query) {
		return entry, err
	}
	return store.AuditEntry{}, nil
}

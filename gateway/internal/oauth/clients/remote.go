package clients

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxCopies        = 256
	defaultFreshness = 5 * time.Minute
	maxFreshness     = 24 * time.Hour
	// maxStaleness is how long after its freshness a copy may stand in for an original that cannot be had.
	maxStaleness = 24 * time.Hour
	anyAge       = time.Duration(math.MaxInt64)
)

// remote holds copies of one kind of document that clients publish. It never remembers a failure.
type remote[T any] struct {
	fetcher  *fetcher
	what     string
	maxBytes int
	parse    func(address string, body []byte) (T, error)

	mu      sync.Mutex
	copies  *simplelru.LRU[string, copyOf[T]]
	flights map[string]*flight[T]
}

type copyOf[T any] struct {
	value          T
	fetched, stale time.Time
}

// flight is a fetch under way. The fetcher's rate and time limit bound how many there are.
type flight[T any] struct {
	done chan struct{}
	copyOf[T]
	err error
}

func newRemote[T any](fetcher *fetcher, what string, maxBytes int, parse func(string, []byte) (T, error)) *remote[T] {
	copies, _ := simplelru.NewLRU[string, copyOf[T]](maxCopies, nil) // The size is positive.
	return &remote[T]{fetcher: fetcher, what: what, maxBytes: maxBytes, parse: parse, copies: copies, flights: map[string]*flight[T]{}}
}

// get returns a copy that is fresh and younger than maxAge, or fetches one. Only the sender who starts a fetch pays for it.
func (c *remote[T]) get(ctx context.Context, address string, from netip.Addr, maxAge time.Duration) (none T, _ error) {
	c.mu.Lock()
	if held, known := c.copies.Get(address); known && time.Now().Before(held.stale) && time.Since(held.fetched) < maxAge {
		c.mu.Unlock()
		return held.value, nil
	}
	f := c.flights[address]
	if f == nil && c.fetcher.admit(from) {
		f = &flight[T]{done: make(chan struct{})}
		c.flights[address] = f
		go c.fly(context.WithoutCancel(ctx), address, f)
	}
	c.mu.Unlock()
	if f == nil {
		return none, tooMany("requests that need a client's "+c.what, fetchEvery)
	}
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// last returns the newest copy, though it may be stale.
func (c *remote[T]) last(address string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, known := c.copies.Get(address)
	return held.value, known && time.Since(held.stale) < maxStaleness
}

func (c *remote[T]) fly(ctx context.Context, address string, f *flight[T]) {
	defer close(f.done)
	body, header, err := c.fetcher.get(ctx, address, c.maxBytes)
	if err == nil {
		f.fetched = time.Now()
		f.stale = f.fetched.Add(freshness(header, f.fetched))
		f.value, err = c.parse(address, body)
	}
	if err != nil {
		c.fetcher.observer.Warn("oauth.client_fetch_failed", slog.String("url", address), slog.Any("error", err))
		f.err = c.explain(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.flights, address)
	if err == nil {
		c.copies.Add(address, f.copyOf)
	} else if !isPassing(f.err) {
		c.copies.Remove(address)
	}
}

// explain words every failure to reach a host alike, so that strangers learn nothing of names, addresses and ports.
func (c *remote[T]) explain(err error) *Error {
	if errors.Is(err, errUnreachable) {
		return &Error{
			http.StatusServiceUnavailable, "temporarily_unavailable",
			"The gateway could not fetch the client's " + c.what + ". Try again shortly; the gateway's log has the cause.",
		}
	}
	return invalidClient("The client's %s cannot be used: %v.", c.what, err)
}

// isPassing reports whether get failed for a reason that says nothing of the document.
func isPassing(err error) bool {
	failure, is := errors.AsType[*Error](err)
	return is && failure.Code == "temporarily_unavailable"
}

// freshness is how long an answer may be used without asking again (RFC 9111, section 4.2).
func freshness(header http.Header, now time.Time) time.Duration {
	lifetime := defaultFreshness
	if header.Get("Expires") != "" {
		expires, _ := http.ParseTime(header.Get("Expires")) // One that cannot be read is in the past.
		if sent, err := http.ParseTime(header.Get("Date")); err == nil {
			now = sent
		}
		lifetime = max(expires.Sub(now), 0)
	}
	for directive := range strings.SplitSeq(strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			lifetime = seconds(value)
		}
	}
	return min(max(lifetime-seconds(header.Get("Age")), 0), maxFreshness)
}

func seconds(text string) time.Duration {
	count, _ := strconv.ParseUint(strings.Trim(text, `"`), 10, 31) // Too large a number gives the largest, and no number 0.
	return time.Duration(count) * time.Second
}

// Package serverlog keeps the latest output of cloud servers in memory, and gathers it from every gateway.
package serverlog

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
)

const (
	// An MCP keeps maxBytes, and all together maxTotal. Each line also costs what is kept beside its text.
	maxBytes = 256 << 10
	maxTotal = 16 << 20
	lineCost = 128
)

// Log is one gateway's.
type Log struct {
	gateway string
	poll    *cluster.Poll[question, answer]

	mu sync.Mutex
	// last numbers the newest line, and forgotten the newest of an MCP that has been dropped whole.
	last, forgotten int64
	total           int
	mcps            *simplelru.LRU[string, *tail]
}

// tail is the end of one MCP's output.
type tail struct {
	lines []line
	bytes int
	// dropped numbers the newest line that is no longer kept.
	dropped int64
}

type line struct {
	number int64
	adminapi.LogLine
}

func (l line) cost() int { return len(l.Text) + lineCost }

func (t *tail) add(l line) {
	t.lines, t.bytes = append(t.lines, l), t.bytes+l.cost()
	for t.bytes > maxBytes {
		oldest := t.lines[0]
		t.lines[0] = line{}
		t.lines, t.bytes, t.dropped = t.lines[1:], t.bytes-oldest.cost(), oldest.number
	}
}

// New returns an empty Log, and answers the other gateways from it.
func New(node *cluster.Node) *Log {
	l := &Log{gateway: node.ID()}
	l.mcps, _ = simplelru.NewLRU(math.MaxInt, func(_ string, t *tail) { // The size is positive.
		l.total, l.forgotten = l.total-t.bytes, t.lines[len(t.lines)-1].number
	})
	l.poll = cluster.NewPoll(node, "server-log", l.answer)
	return l
}

// Add keeps a line, which must be masked and clipped already.
func (l *Log) Add(mcp, user, session, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, known := l.mcps.Get(mcp)
	if !known {
		t = &tail{}
		l.mcps.Add(mcp, t)
	}
	l.last++
	added := line{l.last, adminapi.LogLine{Time: time.Now().UTC(), User: user, Session: session, Gateway: l.gateway, Text: text}}
	l.total -= t.bytes
	t.add(added)
	l.total += t.bytes
	for l.total > maxTotal {
		l.mcps.RemoveOldest()
	}
}

type question struct {
	MCP string `json:"mcp"`
	// After holds, for each gateway, the number of the last line that the asker has.
	After map[string]int64 `json:"after"`
}

type answer struct {
	Lines  []adminapi.LogLine `json:"lines"`
	Last   int64              `json:"last"`
	Missed bool               `json:"missed"`
}

func (l *Log) answer(q question) answer {
	l.mu.Lock()
	defer l.mu.Unlock()
	after, follows := q.After[l.gateway]
	t, known := l.mcps.Peek(q.MCP)
	if !known {
		t = &tail{dropped: l.forgotten}
	}
	a := answer{Last: l.last, Missed: follows && t.dropped > after}
	for _, kept := range t.lines {
		if kept.number > after {
			a.Lines = append(a.Lines, kept.LogLine)
		}
	}
	return a
}

// Read returns the lines of all gateways.
func (l *Log) Read(ctx context.Context, query adminapi.LogQuery) (logs adminapi.Logs, _ error) {
	after, err := readCursor(query.After)
	if err != nil || query.Limit < 0 {
		return logs, errors.New("`after` must be the `next` of an earlier answer, and the limit cannot be negative")
	}
	answers, silent := l.poll.Ask(ctx, question{query.MCP, after})
	for _, gateway := range slices.Sorted(maps.Keys(answers)) {
		a := answers[gateway]
		logs.Lines, logs.Missed, after[gateway] = append(logs.Lines, a.Lines...), logs.Missed || a.Missed, a.Last
	}
	slices.SortStableFunc(logs.Lines, func(a, b adminapi.LogLine) int { return a.Time.Compare(b.Time) })
	if query.Limit > 0 {
		logs.Lines = logs.Lines[max(0, len(logs.Lines)-query.Limit):]
	}
	logs.Next, logs.SilentGateways = writeCursor(after), silent
	return logs, nil
}

func readCursor(cursor string) (map[string]int64, error) {
	values, err := url.ParseQuery(cursor)
	after := map[string]int64{}
	for gateway := range values {
		if err == nil {
			after[gateway], err = strconv.ParseInt(values.Get(gateway), 10, 64)
		}
	}
	return after, err
}

func writeCursor(after map[string]int64) string {
	values := url.Values{}
	for gateway, number := range after {
		values.Set(gateway, strconv.FormatInt(number, 10))
	}
	return values.Encode()
}

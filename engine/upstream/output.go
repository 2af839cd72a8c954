package upstream

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

const (
	logLineBytes = 2048
	// maxCleanedLine is the longest line in which secrets are looked for.
	maxCleanedLine = 64 << 10
	tailLines      = 5

	// A log takes outputBurst bytes at once and outputRate a second. Each line also costs what the log puts around it.
	outputBurst = 256 << 10
	outputRate  = 8 << 10
	lineCost    = 64
	// The notices of a flood come ever further apart, or they would be one themselves.
	firstNotice = time.Second
	lastNotice  = time.Minute
)

// OutputLimit bounds what the servers that share it can add to a log.
type OutputLimit struct{ bytes *rate.Limiter }

// NewOutputLimit returns a limit for Config.OutputLimit.
func NewOutputLimit() *OutputLimit { return &OutputLimit{rate.NewLimiter(outputRate, outputBurst)} }

// output passes on what one process writes that is not MCP, and keeps the end of it.
type output struct {
	config   *Config
	redactor func() *redact.Redactor

	mu sync.Mutex
	// tail is cleaned only when it is wanted, so that a flood costs little.
	tail []line
	// dropped counts the lines that no notice has told of. A notice is due while there are any.
	dropped, droppedBytes int
	notice                *time.Timer
	notices               int
}

func (o *output) add(l line) {
	if len(bytes.TrimSpace(l.text)) == 0 {
		return
	}
	if len(l.text) > maxCleanedLine {
		l = line{text: bytes.Clone(l.text[:logLineBytes+1]), tail: []byte{}}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = append(o.tail[max(0, len(o.tail)+1-tailLines):], l)
	switch {
	case o.config.Stderr == nil:
	case o.config.OutputLimit.bytes.AllowN(time.Now(), min(len(l.text), logLineBytes)+lineCost):
		o.config.Stderr(o.clean(l, o.sought()))
	default:
		o.droppedBytes += len(l.text)
		if o.dropped++; o.dropped == 1 {
			o.notice = time.AfterFunc(syncs.Backoff(firstNotice, lastNotice, o.notices), o.flush)
			o.notices++
		}
	}
}

// clean clips last, because a secret that is cut in two would not be found.
func (o *output) clean(l line, sought *redact.Scanner) string {
	if l.tooLong() && (o.redactor() != nil || sought != nil) {
		return fmt.Sprintf("fentaris: a line of over %d KiB was dropped, since it may hold part of a secret", maxCleanedLine>>10)
	}
	text, _, err := sought.Text(o.redactor().String(strings.ToValidUTF8(string(l.text), "\ufffd")))
	if err != nil {
		return "fentaris: a line was dropped, since it could not be redacted"
	}
	return redact.Clip(text, logLineBytes)
}

func (o *output) sought() *redact.Scanner {
	if o.config.Sought == nil {
		return nil
	}
	return o.config.Sought()
}

// flush says what has been dropped.
func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.dropped == 0 {
		return
	}
	o.notice.Stop()
	o.config.Stderr(fmt.Sprintf("fentaris: dropped %d lines (%d bytes) of output, over the limit of %d KiB a second", o.dropped, o.droppedBytes, outputRate>>10))
	o.dropped, o.droppedBytes = 0, 0
}

func (o *output) last() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	var lines []string
	for _, l := range o.tail {
		lines = append(lines, o.clean(l, o.sought()))
	}
	return strings.Join(lines, " | ")
}

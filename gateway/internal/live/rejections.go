package live

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	maxRejections = 20
	rejectionsKey = "latest"
	// rejectionTimeout keeps a store that is down from holding up the answer to an apply, or the next reload.
	rejectionTimeout = 2 * time.Second
)

// Rejection is an edit that made no version.
type Rejection struct {
	Time   time.Time `json:"time"`
	Author string    `json:"author"`
	Origin string    `json:"origin"`
	// Serving is the version that went on serving.
	Serving int64  `json:"serving"`
	Error   string `json:"error"`
}

// Rejections returns the latest, newest first.
func (c *Catalog) Rejections(ctx context.Context) ([]Rejection, error) {
	latest, err := c.rejections.Get(ctx, rejectionsKey)
	if errors.Is(err, records.ErrNotFound) {
		return nil, nil
	}
	return latest, err
}

var errRepeated = errors.New("it is the latest rejection again")

// Reject adds an edit to the Rejections, unless it repeats the latest, as after a restart.
func (c *Catalog) Reject(ctx context.Context, author, origin string, why error) {
	if ctx.Err() != nil || errors.Is(why, records.ErrUnavailable) {
		return // It was not the edit that failed.
	}
	ctx, cancel := context.WithTimeout(ctx, rejectionTimeout)
	defer cancel()
	rejected := Rejection{Author: author, Origin: origin, Serving: c.Current().Version, Error: describeRejection(why)}
	_, err := c.rejections.Upsert(ctx, rejectionsKey, func(latest *[]Rejection, _ bool) error {
		if len(*latest) > 0 {
			if rejected.Time = (*latest)[0].Time; rejected == (*latest)[0] {
				return errRepeated
			}
		}
		rejected.Time = time.Now().UTC()
		*latest = append([]Rejection{rejected}, (*latest)[:min(len(*latest), maxRejections-1)]...)
		return nil
	})
	if err != nil && !errors.Is(err, errRepeated) {
		c.options.Observer.Log.Warn("a rejected edit could not be added to the history", slog.Any("error", err))
	}
}

// describeRejection masks credentials, since a diagnostic may quote a token that someone has pasted.
func describeRejection(why error) string {
	text := why.Error()
	scanner, err := redact.NewScanner([]string{"credentials"}, nil)
	if err == nil {
		text, _, err = scanner.Text(text)
	}
	if err != nil {
		return "`fentaris validate` says why"
	}
	lines := strings.Split(text, "\n") // The log's own guard clips what it is given.
	for i, line := range lines {
		lines[i] = telemetry.CleanText(line)
	}
	return redact.Clip(strings.Join(lines, "\n"), maxReloadError)
}

package learning

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

const (
	kind = "lessons"
	// lifetime is how long a person's lessons outlast the last that they taught.
	lifetime = 90 * 24 * time.Hour
)

var errUnreadable = errors.New("the stored lessons are left as they are")

// record is what one person has taught one toolset.
type record struct {
	// Lessons is read apart from the record, since a record that cannot be read stops a gateway. Those of a later
	// release only go unused.
	Lessons jsontext.Value `json:"lessons"`
	Updated time.Time      `json:"updated"`
}

// Expiry implements records.Expiring.
func (r record) Expiry() time.Time { return r.Updated.Add(lifetime) }

func (r record) read() (*search.Lessons, error) {
	lessons := &search.Lessons{}
	if r.Lessons == nil {
		return lessons, nil
	}
	return lessons, json.Unmarshal(r.Lessons, lessons)
}

func (r *record) update(d *draft, now time.Time) error {
	lessons, err := r.read()
	if err != nil {
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	d.applyTo(lessons)
	r.Lessons, err = json.Marshal(lessons)
	r.Updated = now
	return err
}

func keyOf(toolset, user string) string { return toolset + "/" + user }

func splitKey(key string) (toolset, user string) {
	toolset, user, _ = strings.Cut(key, "/")
	return toolset, user
}

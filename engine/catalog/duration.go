package catalog

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a length of time, written as Go writes one or as whole days, such as "90d".
type Duration time.Duration

// ParseDuration reads a duration that is not negative.
func ParseDuration(text string) (Duration, error) {
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseInt(count, 10, 64); err == nil && days >= 0 && days <= int64(math.MaxInt64/day) {
			return Duration(time.Duration(days) * day), nil
		}
	} else if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return Duration(d), nil
	}
	return 0, fmt.Errorf(`%q is not a duration: write one such as "30s", "5m", "12h" or "90d"`, text)
}

// String gives the largest unit that holds the duration whole.
func (d Duration) String() string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d > 0 && time.Duration(d)%unit.size == 0 {
			return strconv.FormatInt(int64(time.Duration(d)/unit.size), 10) + unit.name
		}
	}
	return time.Duration(d).String()
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

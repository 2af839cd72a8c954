package telemetry

import (
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/redact"
)

// The bounds of one event. Together they also bound its encoded size.
const (
	maxAttrs  = 32 // in all, across groups
	maxDepth  = 4
	maxKey    = 64
	maxString = 512
)

// sensitiveWords are the words of a key whose value is never reported.
var sensitiveWords = []string{
	"secret", "token", "password", "authorization", "cookie", "private", "path", "env", "args", "arguments", "result",
}

var credentials = regexp.MustCompile(`\bfnt[a-z]*_[\w-]{16,}|\beyJ[\w-]+\.[\w-]+\.[\w-]*|(?i:bearer) +\S+|://[^/@\s]+@`)

// Clean returns the event with sensitive attributes and credentials removed, and its depth, size and strings bounded.
// A value that is not a scalar, a group, an error or a list of strings is dropped, so nothing circular can pass.
func Clean(event Event) Event {
	budget := maxAttrs
	event.Attrs = cleanAttrs(event.Attrs, 1, &budget)
	return event
}

// CleanText returns s without anything shaped like a credential, and bounded as a string in an event is.
func CleanText(s string) string {
	s = credentials.ReplaceAllStringFunc(redact.Clip(s, 4*maxString), func(found string) string {
		if strings.HasPrefix(found, "://") {
			return "://" + redact.Mask + "@"
		}
		return redact.Mask
	})
	return redact.Clip(s, maxString)
}

func cleanAttrs(attrs []slog.Attr, depth int, budget *int) []slog.Attr {
	cleaned := make([]slog.Attr, 0, min(len(attrs), *budget))
	for _, attr := range attrs {
		if *budget == 0 {
			break
		}
		*budget--
		value := slog.StringValue(redact.Mask)
		if !sensitive(attr.Key) {
			value = cleanValue(attr.Value.Resolve(), depth, budget)
		}
		cleaned = append(cleaned, slog.Attr{Key: redact.Clip(attr.Key, maxKey), Value: value})
	}
	return cleaned
}

func cleanValue(value slog.Value, depth int, budget *int) slog.Value {
	switch value.Kind() {
	case slog.KindString:
		return slog.StringValue(CleanText(value.String()))
	case slog.KindGroup:
		if depth < maxDepth {
			return slog.GroupValue(cleanAttrs(value.Group(), depth+1, budget)...)
		}
	case slog.KindAny:
		switch known := value.Any().(type) {
		case error:
			return slog.StringValue(CleanText(known.Error()))
		case []string:
			return slog.StringValue(CleanText(strings.Join(known[:min(len(known), maxAttrs)], ",")))
		}
	default:
		return value
	}
	return slog.StringValue("[omitted]")
}

func sensitive(key string) bool {
	for word := range strings.FieldsFuncSeq(strings.ToLower(key), func(r rune) bool { return r == '_' || r == '.' || r == '-' }) {
		if slices.Contains(sensitiveWords, word) {
			return true
		}
	}
	return false
}

package telemetry

import (
	"context"
	"log/slog"
)

// CleanLogger returns a logger whose every record passes through Clean on its way to next. A nil next discards.
func CleanLogger(next *slog.Logger) *slog.Logger {
	if next == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(cleanHandler{next.Handler()})
}

type cleanHandler struct{ slog.Handler }

func (h cleanHandler) Handle(ctx context.Context, record slog.Record) error {
	var event Event
	record.Attrs(func(attr slog.Attr) bool {
		event.Attrs = append(event.Attrs, attr)
		return true
	})
	cleaned := slog.NewRecord(record.Time, record.Level, CleanText(record.Message), record.PC)
	cleaned.AddAttrs(Clean(event).Attrs...)
	return h.Handler.Handle(ctx, cleaned)
}

func (h cleanHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return cleanHandler{h.Handler.WithAttrs(Clean(Event{Attrs: attrs}).Attrs)}
}

func (h cleanHandler) WithGroup(name string) slog.Handler {
	return cleanHandler{h.Handler.WithGroup(name)}
}

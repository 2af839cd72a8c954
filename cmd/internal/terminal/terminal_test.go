package terminal

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

func written(write func(w io.Writer)) string {
	var out strings.Builder
	write(&out)
	return out.String()
}

func TestATableIsAlignedAndMarksEmptyCells(t *testing.T) {
	got := written(func(w io.Writer) { Table(w, []string{"ID", "USER"}, [][]string{{"a-long-id", "alice"}, {"b", ""}}) })
	if want := "ID          USER\na-long-id   alice\nb           -\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestForeignTextCannotSteerTheTerminal(t *testing.T) {
	const foreign = "one\x1b[2J\ntwo"
	for name, c := range map[string]struct {
		write func(io.Writer)
		lines int
	}{
		"table":    {func(w io.Writer) { Table(w, nil, [][]string{{foreign}}) }, 1},
		"line":     {func(w io.Writer) { Linef(w, "%s", foreign) }, 1},
		"progress": {func(w io.Writer) { Progress(w)(foreign) }, 1},
		"note":     {func(w io.Writer) { Notef(w, "%s", foreign) }, 2},
	} {
		if got := written(c.write); strings.Contains(got, "\x1b") || strings.Count(got, "\n") != c.lines {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAPipeGetsNoColour(t *testing.T) {
	if got := Paint(io.Discard, Red, "text"); got != "text" {
		t.Errorf("got %q", got)
	}
}

func TestJSONHasItsKeysInOrder(t *testing.T) {
	var out strings.Builder
	if err := JSON(&out, map[string]int{"b": 2, "a": 1}); err != nil || out.String() != "{\n  \"a\": 1,\n  \"b\": 2\n}\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestTheZeroTimeIsShownAsNothing(t *testing.T) {
	if none, some := Time(time.Time{}), Time(time.Date(2030, 1, 2, 3, 4, 5, 0, time.Local)); none != "" || some != "2030-01-02 03:04:05" {
		t.Errorf("got %q and %q", none, some)
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES \r\n": true, "\n": false, "": false, "yep\n": false} {
		if got := Confirm(t.Context(), strings.NewReader(answer), io.Discard, "Go on?"); got != want {
			t.Errorf("%q: got %v", answer, got)
		}
	}
}

func TestAQuestionEndsWithItsContext(t *testing.T) {
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if Confirm(ctx, silent, io.Discard, "Go on?") {
		t.Error("silence counted as yes")
	}
}

func TestAToolResultShowsItsTextAndNamesTheRest(t *testing.T) {
	for result, want := range map[string]string{
		`{"content":[{"type":"text","text":"a\r\nb\n"},{"type":"image","mimeType":"image/png"}]}`: "a\r\nb\n[image image/png: --json shows it]\n",
		`{"content":[{"type":"resource","resource":{"uri":"file:///a","text":"inside"}}]}`:        "inside\n",
		`{"content":[],"structuredContent":{"n":12345678901234567890}}`:                           "{\"n\":12345678901234567890}\n",
	} {
		if got := written(func(w io.Writer) { ToolResult(w, jsontext.Value(result)) }); got != want {
			t.Errorf("%s: got %q, want %q", result, got, want)
		}
	}
}

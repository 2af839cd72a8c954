// Package terminal writes for a person: colours, tables, notes and questions. Text that may be anyone's cannot steer the
// terminal through a table, a line or a note.
package terminal

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/fentaris/fentaris-go/engine/redact"
)

// Style is an ANSI rendition code.
type Style string

const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Is reports whether a command's input or output is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Colourful reports whether text for w may carry styles.
func Colourful(w io.Writer) bool {
	return Is(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// Paint styles text that is to be written to w.
func Paint(w io.Writer, s Style, text string) string {
	if !Colourful(w) {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// JSON writes a value indented, with its keys in a stable order.
func JSON(w io.Writer, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

// Table aligns rows under a header, if there is one. Cells may hold anyone's text.
func Table(w io.Writer, header []string, rows [][]string) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if header != nil {
		fmt.Fprintln(table, strings.Join(header, "\t"))
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = redact.Line(cell); cell == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // As with Fprintln, a closed output has no one to tell.
}

// Time shows a time in the local zone, and the zero time as nothing.
func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// Linef writes exactly one line, whatever its arguments hold.
func Linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Line(fmt.Sprintf(format, args...)))
}

// Notef writes progress or advice, which may take several lines.
func Notef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, redact.Text(fmt.Sprintf(format, args...)))
}

// Progress returns a function that shows each phase of some work.
func Progress(w io.Writer) func(phase string) {
	return func(phase string) { fmt.Fprintln(w, Paint(w, Faint, redact.Line(phase)+"...")) }
}

// Confirm reports whether the answer to a question is yes. It stops waiting when ctx ends.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	fmt.Fprintf(out, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes"
	case <-ctx.Done():
		return false
	}
}

// Package prompt is the setup that an owner goes through at a terminal.
package prompt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// ErrCancelled means that the owner left the setup.
var ErrCancelled = errors.New("cancelled: nothing was changed")

// The ANSI renditions in use.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// Terminal implements adapter.SetupProvider.
type Terminal struct {
	in  io.Reader
	out io.Writer
	// fancy is set when out takes cursor movements, and colour when it may take colours too.
	fancy, colour bool
	editor        *term.Terminal
	keyboard      keyboard
}

// New returns a provider that shows reviews on out. It asks questions only when in is a terminal.
func New(in io.Reader, out io.Writer) *Terminal {
	_, fancy := descriptor(out)
	fancy = fancy && os.Getenv("TERM") != "dumb"
	return &Terminal{in: in, keyboard: keyboard{in: in}, out: out, fancy: fancy, colour: fancy && os.Getenv("NO_COLOR") == ""}
}

func descriptor(stream any) (fd int, terminal bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// paint makes anyone's text one harmless line, and styles it.
func (t *Terminal) paint(style, text string) string {
	if text = redact.Line(text); !t.colour || style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// Show implements adapter.SetupProvider.
func (t *Terminal) Show(review adapter.Review) {
	fmt.Fprintf(t.out, "\n%s", t.paint(bold, review.MCP))
	if review.Description != "" {
		fmt.Fprintf(t.out, "  %s", t.paint(faint, redact.Clip(review.Description, 200)))
	}
	fmt.Fprint(t.out, "\n\n")
	width := 0
	for _, line := range review.Terms {
		width = min(28, max(width, utf8.RuneCountInString(line.Label)))
	}
	row := func(mark, style, label, text string) {
		// A script keeps its lines, each behind a bar so that none can pass for a term of its own.
		lines, bar := strings.Split(strings.TrimSuffix(text, "\n"), "\n"), ""
		if len(lines) > 1 {
			bar = "| "
		}
		for _, line := range lines {
			line = bar + strings.ReplaceAll(line, "\t", "    ")
			fmt.Fprintf(t.out, "  %s%s  %s\n", t.paint(style, mark), t.paint(faint, fmt.Sprintf("%-*s", width, label)), t.paint(style, line))
			label = strings.Repeat(" ", utf8.RuneCountInString(label))
		}
	}
	for _, line := range review.Terms {
		row("", "", line.Label, line.Text)
	}
	if len(review.Changes) > 0 {
		fmt.Fprintf(t.out, "\n%s\n", t.paint(bold, "Changed since you last agreed"))
	}
	for _, change := range review.Changes {
		if change.Before != "" {
			row("- ", red, change.Label, change.Before)
		}
		if change.After != "" {
			row("+ ", green, change.Label, change.After)
		}
	}
	for _, warning := range review.Warnings {
		fmt.Fprintf(t.out, "\n%s\n", t.paint(yellow, "Warning: "+warning))
	}
	fmt.Fprintln(t.out)
}

// Confirm implements adapter.SetupProvider.
func (t *Terminal) Confirm(ctx context.Context, review adapter.Review) (bool, error) {
	if _, ok := descriptor(t.in); !ok {
		return false, fmt.Errorf("there is no terminal to ask whether %s may run: pass --yes to agree", review.MCP)
	}
	for {
		answer, err := t.read(ctx, line{prompt: "Let " + redact.Line(review.MCP) + " run on this device? [y/N] "})
		switch strings.ToLower(strings.TrimSpace(answer)) {
		case "y", "yes":
			return err == nil, err
		case "", "n", "no":
			return false, err
		}
	}
}

// Ask implements adapter.SetupProvider.
func (t *Terminal) Ask(ctx context.Context, question adapter.Question) ([]string, error) {
	field := question.Field
	if _, ok := descriptor(t.in); !ok {
		if question.Optional {
			return nil, nil
		}
		flag := "--set " + question.Name + "=VALUE"
		if field.Kind == catalog.FieldSecret {
			flag = "--set-file " + question.Name + "=PATH"
		}
		return nil, fmt.Errorf("there is no terminal to ask for the %s %q of %s: pass %s", field.Kind, question.Name, question.MCP, flag)
	}
	t.introduce(question)
	var values []string
	for {
		input := line{prompt: "> ", hidden: field.Kind == catalog.FieldSecret, complete: completer(field)}
		input.check = func(typed string) (string, error) { return question.Check(interpret(field, typed)) }
		if len(values) > 0 {
			input.prompt = "another, or Enter to go on > "
		}
		typed, err := t.read(ctx, input)
		if err != nil || typed == "" && (question.Optional || len(values) > 0) {
			return values, err
		}
		value, err := input.check(typed)
		if err != nil {
			fmt.Fprintf(t.out, "  %s\n", t.paint(red, "That will not do: "+err.Error()+"."))
			continue
		}
		if value != typed && !input.hidden {
			fmt.Fprintf(t.out, "  %s\n", t.paint(green, value))
		}
		if values = append(values, value); !field.Multiple {
			return values, nil
		}
	}
}

// AskAddress takes the address on which a browser ended, for one that cannot reach this machine. It returns when accept has
// taken one, and at once where there is no terminal.
func (t *Terminal) AskAddress(ctx context.Context, accept func(address string) error) error {
	if _, ok := descriptor(t.in); !ok {
		return nil
	}
	fmt.Fprintln(t.out, t.paint(faint, "Waiting for the browser. On another machine it ends on a page that does not load: paste that page's address here."))
	for {
		typed, err := t.read(ctx, line{prompt: "> ", ifTooLong: "start again, and open that address with curl on this machine"})
		if err != nil {
			return err
		}
		if typed == "" {
			continue
		}
		if err = accept(typed); err == nil {
			return nil
		}
		fmt.Fprintf(t.out, "  %s\n", t.paint(red, "That will not do: "+err.Error()+"."))
	}
}

func (t *Terminal) introduce(question adapter.Question) {
	field := question.Field
	fmt.Fprintf(t.out, "\n%s  %s\n", t.paint(bold, question.Name), t.paint("", redact.Clip(field.Description, 200)))
	var hint string
	switch field.Kind {
	case catalog.FieldFolder, catalog.FieldFile:
		hint = "A " + string(field.Kind) + " that it may read. Tab completes."
		if field.Access == catalog.ReadWrite {
			hint = "A " + string(field.Kind) + " that it may read and change. Tab completes."
		}
	case catalog.FieldSecret:
		hint = "What you type is hidden, and stays on this device."
	case catalog.FieldBoolean:
		hint = "Yes or no."
	case catalog.FieldNumber:
		hint = "A number."
	case catalog.FieldSelect:
		hint = "A name or its number."
		for i, option := range field.Options {
			fmt.Fprintf(t.out, "  %d) %s\n", i+1, t.paint("", option))
		}
	}
	switch {
	case question.Optional && field.Kind == catalog.FieldSecret:
		hint += " Enter keeps the present one."
	case question.Optional:
		hint += " Enter keeps " + strings.Join(question.Suggested, ", ")
	}
	if hint != "" {
		fmt.Fprintf(t.out, "  %s\n", t.paint(faint, strings.TrimSpace(hint)))
	}
}

// interpret takes an option's number for the option, and a path as a terminal writes one that was dragged onto it.
func interpret(field catalog.Field, typed string) string {
	switch field.Kind {
	case catalog.FieldSelect:
		if n, err := strconv.Atoi(typed); err == nil && n >= 1 && n <= len(field.Options) && !slices.Contains(field.Options, typed) {
			return field.Options[n-1]
		}
	case catalog.FieldFolder, catalog.FieldFile:
		if _, err := os.Lstat(typed); err != nil {
			return strings.ReplaceAll(strings.Trim(strings.TrimSpace(typed), `'"`), `\ `, " ")
		}
	case catalog.FieldBoolean, catalog.FieldNumber:
		return strings.TrimSpace(typed)
	}
	return typed
}

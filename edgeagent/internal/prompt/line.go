package prompt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// line is one line to be typed.
type line struct {
	prompt string
	hidden bool
	// complete returns what Tab makes of the text so far.
	complete func(typed string) string
	// check is shown below the line as it is typed.
	check func(typed string) (string, error)
	// ifTooLong says how else to give it, unless it is a field's value.
	ifTooLong string
}

// noHistory keeps the answer to one question out of the next.
type noHistory struct{}

func (noHistory) Add(string)    {}
func (noHistory) Len() int      { return 0 }
func (noHistory) At(int) string { return "" }

// longestLine is where the editor stops taking keys.
const longestLine = 4096

// nudging follows a key that deletes with one that does nothing, because the editor reports only keys that it does not
// handle itself, and the verdict would go stale.
type nudging struct{ io.Reader }

func (n nudging) Read(keys []byte) (int, error) {
	const deleting, idle = "\x7f\b\x0b\x15\x17", 0x1f
	count, err := n.Reader.Read(keys)
	if count > 0 && count < len(keys) && strings.IndexByte(deleting, keys[count-1]) >= 0 {
		keys[count] = idle
		count++
	}
	return count, err
}

func (t *Terminal) read(ctx context.Context, input line) (string, error) {
	fd, _ := descriptor(t.in)
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }()
	if t.editor == nil { // One editor serves every question, because it holds what was typed ahead.
		t.editor = term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{nudging{&t.keyboard}, t.out}, "")
		t.editor.History = noHistory{}
	}
	editor := t.editor
	editor.SetPrompt(input.prompt)
	width, height, err := term.GetSize(fd)
	if err != nil || width < 20 {
		width, height = 80, 24
	}
	_ = editor.SetSize(width, height) // It fails only when the output is gone, which reading reports.
	live := t.fancy && input.check != nil && !input.hidden
	if live {
		fmt.Fprint(t.out, "\r\n\x1b[A") // Makes room for the verdict when the prompt is on the last row.
		defer fmt.Fprint(t.out, "\x1b[K")
	}
	editor.AutoCompleteCallback = func(typed string, at int, key rune) (string, int, bool) {
		completed := key == '\t' && input.complete != nil && at == len(typed)
		switch {
		case completed:
			typed = input.complete(typed)
		case unicode.IsPrint(key):
			typed = typed[:at] + string(key) + typed[at:]
		}
		if live {
			t.verdict(input, typed, width)
		}
		return typed, len(typed), completed
	}

	t.keyboard.giveUp, t.keyboard.gaveUp = ctx.Done(), false
	var text string
	if input.hidden {
		text, err = editor.ReadPassword(input.prompt)
	} else {
		text, err = editor.ReadLine()
	}
	switch {
	case utf8.RuneCountInString(text) >= longestLine:
		return "", errors.New("that is too long to be typed here: " + cmp.Or(input.ifTooLong, "put it in a file, and pass --set-file FIELD=PATH"))
	case err != nil && !errors.Is(err, term.ErrPasteIndicator):
		fmt.Fprint(t.out, "\r\n")
		return "", ErrCancelled
	case ctx.Err() != nil:
		return "", ErrCancelled
	}
	return text, nil
}

// verdict writes on the row below the cursor whether the text so far would do.
func (t *Terminal) verdict(input line, typed string, width int) {
	style, text := green, "ok"
	if _, err := input.check(typed); err != nil {
		style, text = faint, err.Error()
	}
	if utf8.RuneCountInString(input.prompt+typed) >= width-2 {
		text = "" // The line is about to wrap into that row.
	}
	if utf8.RuneCountInString(input.prompt+typed) < width {
		fmt.Fprintf(t.out, "\x1b7\x1b[B\r\x1b[K  %s\x1b8", t.paint(style, fmt.Sprintf("%.*s", width-4, text)))
	}
}

func completer(field catalog.Field) func(string) string {
	switch field.Kind {
	case catalog.FieldSelect:
		return func(typed string) string { return extend(typed, field.Options) }
	case catalog.FieldFolder, catalog.FieldFile:
		return func(typed string) string { return completePath(typed, field.Kind == catalog.FieldFolder) }
	}
	return nil
}

func completePath(typed string, onlyFolders bool) string {
	shown, start := filepath.Split(typed)
	dir := filepath.Clean(shown)
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(filepath.ToSlash(shown), "~/") {
		dir = home + shown[1:]
	}
	entries, _ := os.ReadDir(dir) // A folder that cannot be read completes nothing.
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasPrefix(name, start) || start == "" && name[0] == '.' {
			continue
		}
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.IsDir() {
			names = append(names, name+string(filepath.Separator))
		} else if !onlyFolders {
			names = append(names, name)
		}
	}
	return shown + extend(start, names)
}

// extend completes start as far as all the candidates that begin with it agree.
func extend(start string, candidates []string) string {
	var common []rune
	found := false
	for _, candidate := range candidates {
		if !strings.HasPrefix(candidate, start) || strings.ContainsFunc(candidate, func(r rune) bool { return !unicode.IsPrint(r) }) {
			continue
		}
		if !found {
			common, found = []rune(candidate), true
		}
		for !strings.HasPrefix(candidate, string(common)) {
			common = common[:len(common)-1]
		}
	}
	if !found {
		return start
	}
	return string(common)
}

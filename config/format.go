package config

import (
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/fentaris/fentaris-go/hclspec"
)

// Reformatted is a file whose layout is not the canonical one.
type Reformatted struct {
	// Name is relative to the folder. Path is where the file really is, past any link.
	Name, Path string
	// Text is the file in the canonical layout.
	Text string
}

// Format lays out a folder's *.hcl files, those of variables too, and returns the ones that would change. It writes
// nothing. A file that cannot be read or parsed is left out, and is in the error, which is then a Diagnostics.
func Format(dir string) ([]Reformatted, error) {
	var changed []Reformatted
	var r reader
	err := r.walk(dir, func(name, real string) {
		if name == LockFileName {
			return
		}
		before := len(r.problems)
		stored := r.text(name, real)
		if len(r.problems) > before || r.bytes > maxBytes {
			return
		}
		text := normalise(stored)
		if found := hclspec.CheckSyntax(hclspec.File{Name: name, Text: text}); found.HasErrors() {
			r.problems = append(r.problems, describe(found, map[string]string{name: text})...)
		} else if laidOut := layOut(text); laidOut != text {
			// Line ends and a byte order mark are the editor's business, and Git's: they stay as they were.
			if first, _, _ := strings.Cut(stored, "\n"); strings.HasSuffix(first, "\r") {
				laidOut = strings.ReplaceAll(laidOut, "\n", "\r\n")
			}
			if strings.HasPrefix(stored, byteOrderMark) {
				laidOut = byteOrderMark + laidOut
			}
			changed = append(changed, Reformatted{Name: name, Path: real, Text: laidOut})
		}
	})
	if err == nil && len(r.problems) > 0 {
		err = r.problems
	}
	return changed, err
}

func layOut(text string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return string(hclwrite.Format([]byte(text)))
}

//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func repositoryFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../..", path))
	must(t, err)
	return string(data)
}

// guideStep is a file to write or a command to type.
type guideStep struct {
	line int
	// file is the name of the file, and text its content. Otherwise text is a command, typed at prompt.
	file, text, prompt string
	shown              []string
}

var (
	guideFence   = regexp.MustCompile("^\\s*(```|~~~)")
	guideFile    = regexp.MustCompile(`^# (\S+\.hcl)$`)
	guideCommand = regexp.MustCompile(`^(\w*\$) (.+)`)
)

// readGuide returns a page's steps. It refuses any code block that would not be followed to its last line.
func readGuide(page string) (steps []guideStep, err error) {
	// opened is the fence of the present block, and first says that this is its first line.
	opened, first, previous := "", false, ""
	for i, line := range strings.Split(page, "\n") {
		file, command := guideFile.FindStringSubmatch(line), guideCommand.FindStringSubmatch(line)
		switch {
		case opened == "" && guideFence.MatchString(line):
			opened, first = line, true
			continue
		case opened == "" && previous == "" && (strings.HasPrefix(line, "    ") || strings.HasPrefix(line, "\t")):
			return nil, fmt.Errorf("line %d: an indented block is not run: put it in a fence", i+1)
		case opened == "":
		case first && strings.HasPrefix(opened, "```hcl") && file != nil:
			steps = append(steps, guideStep{line: i + 1, file: file[1], text: line + "\n"})
		case opened == "```console" && command != nil:
			steps = append(steps, guideStep{line: i + 1, prompt: command[1], text: command[2]})
		case first:
			return nil, fmt.Errorf("line %d: a block is hcl and starts with its file's name, or console and starts with a prompt", i+1)
		case line == "```":
			opened = ""
		case opened == "```console":
			steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
		default:
			steps[len(steps)-1].text += line + "\n"
		}
		first, previous = false, line
	}
	if opened != "" {
		return nil, fmt.Errorf("the last block has no end")
	}
	return steps, nil
}

var terminalControl = regexp.MustCompile(`\x1b\[[0-9;?]*[a-zA-Z]`)

// matchesShown reports whether output is all that is shown and no more, but for blank lines and the width of columns. A
// "…" stands for any part of a line, and alone for any lines.
func matchesShown(shown []string, output string) bool {
	var pattern, printed strings.Builder
	for _, line := range shown {
		if line = strings.Join(strings.Fields(line), " "); line == "…" {
			pattern.WriteString(`(?:.*\n)*`)
		} else if line != "" {
			pattern.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + `\n`)
		}
	}
	for line := range strings.Lines(terminalControl.ReplaceAllString(output, "")) {
		if words := strings.Fields(line); len(words) > 0 {
			printed.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(printed.String())
}

func TestTheGuideCannotHoldABlockThatIsNotFollowed(t *testing.T) {
	t.Parallel()
	for _, page := range []string{
		"```sh\nfentaris status\n```", "```sh\n$ fentaris status\n```", "```console\nfentaris status\n```", "```hcl\ngateway {}\n```",
		"  ```console\n  $ fentaris status\n  ```", "~~~\n$ fentaris status\n~~~", "Run:\n\n    fentaris status", "```console\n$ fentaris status",
	} {
		if _, err := readGuide(page); err == nil {
			t.Errorf("%q is taken", page)
		}
	}
}

func TestTheGuideMustShowWhatIsPrinted(t *testing.T) {
	t.Parallel()
	const output = "NAME   STATE\r\n\r\nfiles  ok (3 ms)\r\n"
	for shown, want := range map[string]bool{
		"NAME STATE\nfiles ok (… ms)": true, "…\nfiles …": true, "NAME STATE\n…": true,
		"": false, "NAME STATE": false, "files …": false, "…\nfiles failing …": false, "NAME … ms)": false, "…\nfiles …\nNAME STATE": false,
	} {
		wantSame(t, fmt.Sprintf("whether %q matches", shown), matchesShown(strings.Split(shown, "\n"), output), want)
	}
}

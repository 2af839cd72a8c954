package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/hclspec"
)

func glob(t *testing.T, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join("..", pattern))
		must(t, err)
		paths = append(paths, found...)
	}
	return paths
}

func TestEveryExampleIsValidWithNoWarningAndLaidOut(t *testing.T) {
	dirs := map[string]bool{}
	for _, file := range glob(t, "examples/*/*.hcl") {
		dirs[filepath.Dir(file)] = true
	}
	if len(dirs) < 3 {
		t.Fatalf("found only %v", dirs)
	}
	for dir := range dirs {
		varFiles, _ := filepath.Glob(filepath.Join(dir, "*.vars.hcl"))
		for count := range len(varFiles) + 1 {
			if result := Load(dir, Options{VarFiles: varFiles[max(count-1, 0):count]}); len(result.Diagnostics) > 0 {
				t.Errorf("%s:\n%v", dir, result.Diagnostics)
			}
		}
		sources, err := Read(dir, Options{})
		must(t, err)
		sources.Files["added.hcl"] = "mcp \"added\" {\n stdio { command = \"added\" }\n}"
		if !valid(t, Compile(sources)).MCPs["added"].CloudSandbox {
			t.Errorf("%s does not set cloud_sandbox", dir)
		}
		if changed, err := Format(dir); err != nil || len(changed) > 0 {
			t.Errorf("run `fentaris fmt %s` (%v)", dir, err)
		}
	}
}

var (
	fence = regexp.MustCompile("(?ms)^[ \t]*```hcl *(\\w*)\n(.*?)^[ \t]*```")
	// elsewhere matches what a fragment may leave to the rest of a configuration.
	elsewhere = regexp.MustCompile(`^(Unknown (mcp|toolset|group|target|pool|secret|install|file|variable|local) "|The configuration is empty|Variable .* has no value)`)
	// around also matches what the inside of a block may leave to the rest of that block.
	around = regexp.MustCompile(`^(Unknown setup field|Missing attribute|Test "x" checks nothing)|"x" needs`)
)

// checkBlock judges a code block by the word after "hcl": none for a whole configuration, "fragment" for part of one,
// "vars" for values of variables, "agent" for the agent's policy.hcl, whose meaning the agent's own tests check.
func checkBlock(kind, text string) error {
	compileText := func(text string) *Result { return Compile(&Sources{Files: map[string]string{"block": text}}) }
	switch kind {
	case "":
		return compileText(text).Err()
	case "agent", "vars":
		if found := hclspec.CheckSyntax(hclspec.File{Name: "block", Text: text}); found.HasErrors() {
			return found
		}
		return nil
	case "fragment":
		var least Diagnostics
		for _, host := range []string{"", `mcp "x"`, `policy "x"`, "gateway", `install "x"`, `test "x"`} {
			whole := text
			if host != "" {
				whole = host + " {\n" + text + "}\n"
			}
			left := slices.DeleteFunc(compileText(whole).Diagnostics.Errors(), func(d Diagnostic) bool {
				return elsewhere.MatchString(d.Summary) || host != "" && around.MatchString(d.Summary)
			})
			if len(left) == 0 {
				return nil
			}
			if least == nil || len(left) < len(least) {
				least = left
			}
		}
		return least
	}
	return fmt.Errorf("%q is no kind of HCL block", kind)
}

func TestEveryHCLBlockInTheManualIsValid(t *testing.T) {
	blocks, opened := 0, 0
	for _, page := range glob(t, "README.md", "docs/*.md", "docs/*/*.md", "examples/README.md", "examples/*/README.md") {
		data, err := os.ReadFile(page)
		must(t, err)
		text := normalise(string(data))
		opened += strings.Count(text, "```hcl")
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			blocks++
			if err := checkBlock(text[at[2]:at[3]], text[at[4]:at[5]]); err != nil {
				t.Errorf("%s:%d:\n%v", page, strings.Count(text[:at[0]], "\n")+1, err)
			}
		}
	}
	if blocks == 0 || blocks != opened {
		t.Errorf("checked %d blocks of %d", blocks, opened)
	}
}

func TestAWrongBlockInTheManualWouldBeCaught(t *testing.T) {
	for _, block := range [][2]string{
		{"", `placement "git" { target = "cloud" }`},
		{"fragment", `placement "git" { targte = "cloud" }`},
		{"fragment", `sandbox { network = "no" }`},
		{"fragment", `deny "git" { when = arg.force }`},
		{"agent", `max_workloads = `},
		{"fragmnet", ``},
	} {
		if checkBlock(block[0], block[1]+"\n") == nil {
			t.Errorf("%q passes as %q", block[1], block[0])
		}
	}
}

package config

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	codeSpan  = regexp.MustCompile("`[^`]*`")
	// linkTarget matches the target of [text](target "title") and of [name]: target.
	linkTarget = regexp.MustCompile(`(?m)\]\(([^)\s]*)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading    = regexp.MustCompile(`(?m)^#{1,6} +(.*?) *$`)
	notInSlugs = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
)

// prose returns a page without its code blocks.
func prose(files fs.FS, page string) (string, error) {
	data, err := fs.ReadFile(files, page)
	return codeBlock.ReplaceAllString(normalise(string(data)), ""), err
}

func linksOf(text string) (targets []string) {
	for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		targets = append(targets, match[1]+match[2])
	}
	return targets
}

// anchorsOf names each heading as GitHub does.
func anchorsOf(text string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		slug := strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := slug
		for repeat := 1; slices.Contains(anchors, anchor); repeat++ {
			anchor = fmt.Sprintf("%s-%d", slug, repeat)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// resolves says whether a link on a page leads somewhere. One to another site is not followed.
func resolves(files fs.FS, page, target string) bool {
	address, err := url.Parse(target)
	if err != nil || target == "" {
		return false
	}
	if address.IsAbs() {
		return true
	}
	if address.Path != "" {
		page = path.Join(path.Dir(page), address.Path)
	}
	if address.Fragment == "" {
		_, err := fs.Stat(files, page)
		return err == nil
	}
	text, err := prose(files, page)
	return err == nil && path.Ext(page) == ".md" && slices.Contains(anchorsOf(text), address.Fragment)
}

func brokenLinks(t *testing.T, files fs.FS, page string) []string {
	text, err := prose(files, page)
	must(t, err)
	return slices.DeleteFunc(linksOf(text), func(target string) bool { return resolves(files, page, target) })
}

func pagesAt(t *testing.T, files fs.FS, patterns ...string) (pages []string) {
	for _, pattern := range patterns {
		found, err := fs.Glob(files, pattern)
		must(t, err)
		pages = append(pages, found...)
	}
	if len(pages) == 0 {
		t.Fatalf("found no page at %v", patterns)
	}
	return pages
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	repository := os.DirFS("..")
	for _, page := range pagesAt(t, repository, "README.md", "docs/*.md", "examples/README.md", "examples/*/README.md") {
		for _, target := range brokenLinks(t, repository, page) {
			t.Errorf("%s links to %q, which is not there", page, target)
		}
	}
}

func TestEveryPageOfTheManualIsInTheREADMEsTable(t *testing.T) {
	repository := os.DirFS("..")
	readme, err := prose(repository, "README.md")
	must(t, err)
	var listed []string
	for line := range strings.Lines(readme) {
		if strings.HasPrefix(line, "|") {
			listed = append(listed, linksOf(line)...)
		}
	}
	for _, page := range pagesAt(t, repository, "docs/*.md", "docs/*/*.md") {
		if !slices.Contains(listed, page) {
			t.Errorf("add %s to the table in README.md", page)
		}
	}
}

func TestABrokenLinkInTheManualWouldBeCaught(t *testing.T) {
	good := []string{"b.md", "b.md#a-servers-user_id", "b.md#twice-1", "#here", "../examples", "https://example.com/c.md#none"}
	bad := []string{"c.md", "b.md#here", "b.md#twice-2", "b.md#comment", "#twice", "../examples/a.hcl#comment", "../../docs/b.md", ""}
	page := "# Here\n`[code](span.md)`\n```\n[code](block.md)\n```\n"
	for _, target := range slices.Concat(good, bad) {
		page += "[two\n`lines`](" + target + ")\n"
	}
	files := fstest.MapFS{
		"docs/a.md":      {Data: []byte(page + "[name]: d.md\n")},
		"docs/b.md":      {Data: []byte("# A [server's](a.md) `user_id`?\r\n## Twice\n```sh\n# comment\n```\n## Twice\n")},
		"examples/a.hcl": {Data: []byte("# comment\n")},
	}
	if got, want := brokenLinks(t, files, "docs/a.md"), slices.Concat(bad, []string{"d.md"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

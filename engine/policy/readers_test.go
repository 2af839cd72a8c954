package policy

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// These tests hold rules against readers that share no code with policy. Whatever a reader resolves into a denied thing
// is denied, and nothing is allowed that a reader takes for something else.

// drawsPerCase multiplies rapid's hundred cases, since few random spellings hit anything.
const drawsPerCase = 40

// nodeReader answers each line [kind, text] with what Node makes of the text.
const nodeReader = `
const path = require("path"), url = require("url");
const attempt = (read) => { try { return [read()]; } catch { return []; } };
const readers = {
  path: (text) => [path.win32.resolve("C:\\work", text).replace(/^\\\\[?.]\\/, "").replaceAll("\\", "/"), path.posix.resolve("/work", text)],
  uri: (text) => [
    ...attempt(() => new URL(text).href),
    ...attempt(() => { const u = new URL(text); return u.protocol + "//" + u.host + decodeURIComponent(u.pathname); }),
    ...attempt(() => "file://" + path.posix.resolve(url.fileURLToPath(text))),
  ],
};
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [kind, text] = JSON.parse(line);
  console.log(JSON.stringify(readers[kind](text)));
});`

func startNode(t *testing.T) func(kind, text string) []string {
	if _, err := exec.LookPath("node"); err != nil && os.Getenv("CI") == "" {
		t.Skip("it needs node")
	}
	node := exec.Command("node", "-e", nodeReader)
	node.Stderr = os.Stderr
	in, _ := node.StdinPipe()
	out, _ := node.StdoutPipe()
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		if err := node.Wait(); err != nil {
			t.Error(err)
		}
	})
	questions, answers := json.NewEncoder(in), json.NewDecoder(bufio.NewReader(out))
	return func(kind, text string) (readings []string) {
		if err := questions.Encode([]string{kind, text}); err != nil {
			t.Fatal(err)
		}
		if err := answers.Decode(&readings); err != nil {
			t.Fatal(err)
		}
		return readings
	}
}

// guard holds one test in each way that a rule can: as a deny, as an allow, and both again negated and inside try().
type guard struct{ deny, allow, denyUnless, allowUnless *View }

func guardOf(t testing.TB, test string) guard {
	open, not := tools(catalog.Allow, "", "*"), "!try("+test+", true)"
	return guard{
		deny: aliceUnder(t, open, tools(catalog.Deny, "try("+test+", false)", "*")), allow: aliceUnder(t, tools(catalog.Allow, test, "*")),
		denyUnless: aliceUnder(t, open, tools(catalog.Deny, not, "*")), allowUnless: aliceUnder(t, tools(catalog.Allow, "!("+test+")", "*")),
	}
}

// check fails if a call gets through that should not, given whether the test is true of what a reader made of it.
func (g guard) check(t rapid.TB, args string, holds bool, reading any) {
	closed := []*View{g.allow, g.denyUnless}
	if holds {
		closed = []*View{g.deny, g.allowUnless}
	}
	for _, view := range closed {
		if d := call(view, "t", args); d.Effect != catalog.Deny {
			t.Fatalf("%s is read as %v, and passes %s %s", args, reading, d.Rules[len(d.Rules)-1].Effect, d.Rules[len(d.Rules)-1].When)
		}
	}
}

func pathArgs(name string) string {
	text, _ := json.Marshal(map[string]string{"path": name})
	return string(text)
}

func spelled(starts, names, separators []string) *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		text := rapid.SampledFrom(starts).Draw(t, "start")
		for i, name := range rapid.SliceOfN(rapid.SampledFrom(names), 1, 5).Draw(t, "names") {
			if i > 0 {
				text += rapid.SampledFrom(separators).Draw(t, "separator")
			}
			text += name
		}
		return text
	})
}

var paths = spelled([]string{"", "/", "C:/", `c:\`, "C:", `\`, "//", `\\?\C:\`, "./", "../"},
	[]string{"..", "private", "work", "key", ".env", ".", "", "C:", "a"}, []string{"/", "/", `\`})

func inside(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

// checkPath holds guards against Go's path package.
func checkPath(t rapid.TB, guards map[string]guard, name string) {
	args, cleaned := pathArgs(name), path.Clean(name)
	if len(cleaned) > 2 && cleaned[1] == ':' {
		return // Go finds nothing there, unless someone has made a folder named C:.
	}
	guards["relative"].check(t, args, inside(cleaned, "private"), cleaned)
	guards["absolute"].check(t, args, inside(cleaned, "/private"), cleaned)
	guards["pattern"].check(t, args, path.Base(cleaned) == ".env", cleaned)
	if joined := path.Join("/work", name); inside(joined, "/work/private") {
		guards["relative"].check(t, args, true, joined)
	}
}

func pathGuards(t testing.TB) map[string]guard {
	return map[string]guard{
		"relative": guardOf(t, `path_within(args.path, "private")`), "absolute": guardOf(t, `path_within(args.path, "/private")`),
		"drive": guardOf(t, `path_within(args.path, "C:/private")`), "pattern": guardOf(t, `path_matches(args.path, "**/.env")`),
	}
}

func TestPathRulesHoldForGo(t *testing.T) {
	guards := pathGuards(t)
	rapid.Check(t, func(t *rapid.T) {
		for range drawsPerCase {
			checkPath(t, guards, paths.Draw(t, "path"))
		}
	})
}

func TestPathRulesHoldForNodeOnWindows(t *testing.T) {
	guards, node := pathGuards(t), startNode(t)
	rapid.Check(t, func(t *rapid.T) {
		for range drawsPerCase {
			name := paths.Draw(t, "path")
			args, read := pathArgs(name), node("path", name)[0]
			if !hasDrive(read) {
				continue // It is on another machine.
			}
			read = "C" + read[1:]
			guards["pattern"].check(t, args, path.Base(read) == ".env", read)
			if !strings.HasPrefix(path.Clean(strings.ReplaceAll(strings.TrimPrefix(name, "C:"), `\`, "/")), "..") {
				guards["drive"].check(t, args, inside(read, "C:/private"), read)
			} else if inside(read, "C:/private") {
				guards["drive"].check(t, args, true, read)
			}
		}
	})
}

var uris = spelled(
	[]string{"file:///", "file:/", "file:", "FILE://localhost/", `file:\\\`, " file:///", "file://", "https://example.com/", "https:EXAMPLE.com:443/", "https://u@ex%61mple.com/", "db://main/"},
	[]string{"secret", "docs", "..", "%2e%2E", ".", "", "a", ".env", ".env#x", ".env?x", "my docs", "my%20docs", "s%65cret", "sec\tret", "é", "%c3%a9", "a#", "a?"},
	[]string{"/", "/", "/", `\`, "%2f"})

// uriGuard holds a pattern in each way that a rule can.
type uriGuard struct {
	// closing holds those that keep its URIs out: a deny, a deny's condition, and an allow's negated one.
	closing []*View
	// opening holds those that let in no other: an allow, an allow's condition, and a deny's negated one.
	opening []*View
}

type uriGuards map[string]uriGuard

func resourcesWhen(effect catalog.Effect, when string) catalog.Rule {
	rule := resources(effect, "*")
	rule.When = when
	return rule
}

func uriGuardsOf(t testing.TB) uriGuards {
	guards := uriGuards{}
	for _, pattern := range []string{
		"file:///secret/*", "file:///docs/.env", "file:///my docs/*", "file:///my%20docs/*", "file:///é/*", "*/.env",
		"https://example.com/secret/*", "db://main/secret/*", "db://main/docs",
	} {
		open, test := resources(catalog.Allow, "*"), fmt.Sprintf(`tool == %q`, pattern)
		if head, tail, starred := strings.Cut(pattern, "*"); starred {
			test = fmt.Sprintf(`startswith(tool, %q) && endswith(tool, %q)`, head, tail)
		}
		not := "!(" + test + ")"
		guards[pattern] = uriGuard{
			closing: []*View{aliceUnder(t, open, resources(catalog.Deny, pattern)), aliceUnder(t, open, resourcesWhen(catalog.Deny, test)), aliceUnder(t, resourcesWhen(catalog.Allow, not))},
			opening: []*View{aliceUnder(t, resources(catalog.Allow, pattern)), aliceUnder(t, resourcesWhen(catalog.Allow, test)), aliceUnder(t, open, resourcesWhen(catalog.Deny, not))},
		}
	}
	return guards
}

func resources(effect catalog.Effect, patterns ...string) catalog.Rule {
	return catalog.Rule{Effect: effect, MCP: "files", Resources: patterns}
}

func read(view *View, uri string) Decision {
	return view.Decide(Request{MCP: "files", Kind: Resource, Name: uri})
}

// check holds the guards against one reading of a URI. Final says that it is the thing itself, with no escapes left.
func (g uriGuards) check(t rapid.TB, uri, reading string, final bool) {
	passes := func(view *View) bool { return read(view, uri).Effect != catalog.Deny }
	for pattern, guard := range g {
		plain, _ := url.PathUnescape(pattern)
		switch {
		case Match(pattern, reading):
			if way := slices.IndexFunc(guard.closing, passes); way >= 0 {
				t.Fatalf("%q is read as %q, and passes guard %d against %s", uri, reading, way, pattern)
			}
		case final && !Match(plain, reading) && !Match(plain, reading+"/"):
			if way := slices.IndexFunc(guard.opening, passes); way >= 0 {
				t.Fatalf("%q is read as %q, and is allowed by guard %d for %s", uri, reading, way, pattern)
			}
		}
	}
}

// checkWithGo holds the guards against net/url and path.
func (g uriGuards) checkWithGo(t rapid.TB, uri string) {
	if parsed, err := url.Parse(uri); err == nil && parsed.Scheme != "" && path.IsAbs(parsed.Path) && !strings.Contains(parsed.Path, "*") {
		g.check(t, uri, parsed.Scheme+"://"+parsed.Host+path.Clean(parsed.Path), true)
	}
	if rest, ok := strings.CutPrefix(uri, "file:///"); ok && !strings.Contains(rest, "%") {
		g.check(t, uri, "file://"+path.Join("/", rest), true)
	}
}

func TestURIRulesHoldForGoAndNode(t *testing.T) {
	guards, node := uriGuardsOf(t), startNode(t)
	rapid.Check(t, func(t *rapid.T) {
		for range drawsPerCase / 2 {
			uri := uris.Draw(t, "uri")
			guards.checkWithGo(t, uri)
			for i, reading := range node("uri", uri) {
				guards.check(t, uri, reading, i == 2)
			}
		}
	})
}

func checkPlainPlaces(t rapid.TB, uri string) {
	if places, alias, plain := plainPlaces(nil, uri); plain {
		if r := readURI(uri); !slices.Equal(r.places, distinct(places)) || !slices.Equal(r.aliases, slices.DeleteFunc([]string{alias}, func(a string) bool { return a == "" })) {
			t.Fatalf("%q is taken for %q and %q, and has the readings %v", uri, places, alias, r)
		}
	}
}

func TestCommonURIsTakeTheShortWay(t *testing.T) {
	for _, uri := range []string{
		"file:///docs/", "file:///My%20Docs/", "https://a.example/", "https://a.example/docs/?page=2", "db://main/", "http://127.0.0.1:8080/a", "http://10.0.0.1/", "http://[::1]:8080/a",
	} {
		if _, _, plain := plainPlaces(nil, uri); !plain {
			t.Errorf("%s needs the parser", uri)
		}
		checkPlainPlaces(t, uri)
	}
}

func TestTheShortWayFindsTheSameReadings(t *testing.T) {
	texts := rapid.StringMatching(`(file://|(https?|db)://(a|a\.b|1|a\.1|1\.0\.0\.(1|01|256|1\.)|\[::0?1\])(:(80|8080|0080))?)` +
		`(/([aC1é .:&'@]|%2[0-9a-f]|%c3%a9|%cc%81|%c2%a0|%41){1,3}){0,3}/{0,2}(\?[a=. é:@]{0,3})?(#[a. ?]{0,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		for range drawsPerCase {
			checkPlainPlaces(t, texts.Draw(t, "uri"))
		}
	})
}

func TestNumberRulesHoldForAFloat(t *testing.T) {
	type bound struct {
		guard
		holds func(float64) bool
	}
	limits, bounds := []string{"100", "0.1", "0", "9007199254740992", "9223372036854775808"}, map[string][]bound{}
	for _, text := range limits {
		limit, _ := strconv.ParseFloat(text, 64)
		for test, holds := range map[string]func(float64) bool{
			"args.n >= #": func(n float64) bool { return n >= limit }, "args.n > #": func(n float64) bool { return n > limit },
			"args.n == #": func(n float64) bool { return n == limit }, "-args.s < -#": func(n float64) bool { return n > limit },
			"contains([#], args.n)": func(n float64) bool { return n == limit }, "tonumber(args.s) == #": func(n float64) bool { return n == limit },
			"max(args.l...) >= #": func(n float64) bool { return n >= limit }, "sum([args.s]) >= #": func(n float64) bool { return n >= limit },
			"jsondecode(args.s) >= #": func(n float64) bool { return n >= limit },
		} {
			bounds[text] = append(bounds[text], bound{guardOf(t, strings.ReplaceAll(test, "#", text)), holds})
		}
	}
	near := map[string]string{
		"100": `(99\.9{10,25}[0-9]|100\.0{10,25}[0-9]|9{15,22}e-1[3-9])`, "0.1": `0\.(09{10,25}|10{10,25})[0-9]{1,3}`, "0": `-?(0|0\.0|[1-9]e-32[0-3])`,
		"9007199254740992": `900719925474099[0-4](\.[0-9])?`, "9223372036854775808": `922337203685477[4-6][0-9]{3}`,
	}
	rapid.Check(t, func(t *rapid.T) {
		for _, limit := range limits {
			text := rapid.StringMatching(near[limit]).Draw(t, "number")
			float, _ := strconv.ParseFloat(text, 64)
			for _, b := range bounds[limit] {
				b.check(t, fmt.Sprintf(`{"n":%s,"s":%[1]q,"l":[%[1]s]}`, text), b.holds(float), float)
			}
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"C:/../private/key", `a\..\private`, "../work/private/.env/", `\\?\UNC\a\b\..\.env::$DATA`} {
		f.Add(seed, "**/{a,[b-c]}*")
	}
	guards := pathGuards(f)
	f.Fuzz(func(t *testing.T, name, pattern string) {
		if args := pathArgs(name); strings.Contains(args, `\ufffd`) || strings.Contains(name, "\x00") {
			t.Skip("JSON or the system would change it")
		}
		checkPath(t, guards, name)
		if len(pattern) < 40 && doublestar.ValidatePattern(pattern) && !hasDrive(path.Clean(name)) && doublestar.MatchUnvalidated(pattern, path.Clean(name)) {
			if matches, err := matchTest(pattern).agreed(name); !matches && err == nil {
				t.Fatalf("%q does not match %q", name, pattern)
			}
		}
	})
}

func FuzzURI(f *testing.F) {
	for _, seed := range []string{"file:/secret/a", "file:///docs/.env#x", "file:///my%20docs/a", "https://example.com/a/%2e%2e/secret/b", "db://main/docs", "http://0x7f.1/a"} {
		f.Add(seed)
	}
	guards := uriGuardsOf(f)
	f.Fuzz(func(t *testing.T, uri string) {
		guards.checkWithGo(t, uri)
		checkPlainPlaces(t, uri)
		if d := read(aliceUnder(t, resources(catalog.Allow, uri)), uri); d.Effect != catalog.Allow && !strings.Contains(uri, "*") && !readURI(uri).unread {
			t.Fatalf("an allow of %q does not allow it", uri)
		}
	})
}

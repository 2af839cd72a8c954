package policy

import (
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// verdictOf says what a test makes of a call: "true" or "false" under every reading, or else "doubt". Each effect must
// then act as it should, also when the test is negated or stands inside try().
func verdictOf(t *testing.T, test, args string) string {
	t.Helper()
	var got string
	for _, when := range []string{test, "try(" + test + ", false)", "!try(!(" + test + "), true)", "anytrue([for i in [1] : " + test + "])", `"${` + test + `}!" == "true!"`} {
		allowed := call(aliceUnder(t, tools(catalog.Allow, when, "*")), "t", args).Effect == catalog.Allow
		open := tools(catalog.Allow, "", "*")
		denied := call(aliceUnder(t, open, tools(catalog.Deny, when, "*")), "t", args).Effect == catalog.Deny
		held := call(aliceUnder(t, open, tools(catalog.Approve, when, "*"), tools(catalog.Limit, when, "*")), "t", args)
		verdict := map[[2]bool]string{{true, true}: "true", {false, false}: "false", {false, true}: "doubt"}[[2]bool{allowed, denied}]
		if denied != (held.Effect == catalog.Approve) || denied != (len(held.Limits) == 1) || got != "" && got != verdict {
			t.Errorf("%s with %s: %q after %q, and %+v", when, args, verdict, got, held)
		}
		got = verdict
	}
	return got
}

func TestAPathHasAnAnswerOnlyIfAllReadingsAgree(t *testing.T) {
	for test, cases := range map[string]map[string][]string{
		`path_within(args.path, "private")`: {
			"true":  {"private", "./private/key", "a/../private/key"},
			"false": {"public/key", "privateer", "a/private", `C:\public\a`, "../other.txt", "/srv/privateer", "../a/b/private", strings.Repeat("../", 64) + "a", "a:b", "2030-01-01T10:00.log"},
			"doubt": {"C:/../private/key", `private\key`, "C:private/key", "private./key", "Private/key", " private/key", "/private/key",
				"../work/private/key", "private::$INDEX_ALLOCATION/key", "private\x00/../a", strings.Repeat("../", 65) + "a",
				"/srv/private", "/srv/root/Private/key", `D:\root\private\key`, `\\host\share\private`, "~/root/private/key"},
		},
		`path_within(args.path, "a/b")`:       {"false": {"/srv/a/c/b", "/srv/aa/b"}, "doubt": {"/srv/a/b/c"}},
		`path_within(args.path, ".")`:         {"true": {"a/b"}, "false": {"../a"}, "doubt": {"/a"}},
		`path_within(args.path, "../common")`: {"true": {"../common/a"}, "false": {"/srv/a"}, "doubt": {"/srv/common/a"}},
		`path_matches(args.path, "keys/*.pem")`: {
			"true": {"keys/a.pem"}, "false": {"a/keys/a.pem", "/srv/keys/a.txt", "/srv/monkeys/a.pem"}, "doubt": {"/srv/keys/a.pem", `C:\srv\KEYS\a.pem`},
		},
		`path_matches(args.path, "{/etc,keys}/**")`: {"true": {"/etc/a"}, "false": {"/srv/etc/a"}, "doubt": {"/srv/keys/a"}},
		`path_matches(args.path, "c:/data/**")`:     {"true": {"c:/data/a", `C:\data\a`}, "false": {"d:/data/a"}, "doubt": {"/data/a"}},
		`path_matches(args.path, "{c,d}:/data/**")`: {"true": {"c:/data/a", `D:\data\a`}, "false": {"e:/data/a"}},
		`path_within(args.path, "/srv")`: {
			"true":  {"/srv/a", "//srv//a/", "/srv/Ünï/a b.txt", "/srv/a.", `/srv/a\b`},
			"false": {"/etc", "srv/a", "/srv/../etc", `C:\other`},
			"doubt": {"../srv/a", `C:\srv\a`, "/SRV/a", `/srv/a\..\..\etc`, "/srv/.. /etc", "//host/share/../../srv"},
		},
		`path_within(args.path, "C:/srv")`: {
			"true":  {`c:\srv\a`, `C:\srv\a\..\b`, "C:/srv/a"},
			"false": {`D:\srv\a`, `C:\srv\..\a`},
			"doubt": {"C:/../../../srv/a", `\srv\a`, `\\?\C:\srv\a`, `\\?\D:\..\C:\srv`, `C:\SRV\a`},
		},
		`path_within(args.path, "//host/share/hr")`: {"doubt": {`\\host\share\..\hr\pay`, `\\?\UNC\host\share\hr`}},
		`path_matches(args.path, "**/.env")`: {
			"true": {".env", "/a/.env/", `C:\a\.env`}, "false": {"a.env", ".envrc"}, "doubt": {".env.", ".env ", ".ENV", ".env::$DATA", "C:.env", `a\.env`},
		},
		`path_matches(args.path, "/**")`: {"true": {"/a"}, "false": {"a/b"}},
	} {
		for want, names := range cases {
			for _, name := range names {
				if got := verdictOf(t, test, pathArgs(name)); got != want {
					t.Errorf("%s of %q: got %s, want %s", test, name, got, want)
				}
			}
		}
	}
}

func TestANumberHasAnAnswerOnlyIfAFloatAgrees(t *testing.T) {
	for _, c := range [][3]string{
		{`args.n >= 100`, `99.99999999999999999999`, "doubt"},
		{`args.n >= 100`, `"99.99999999999999999999"`, "doubt"},
		{`args.n >= 100`, `"1e999"`, "doubt"},
		{`args.n >= 100`, `"1e99999999999"`, "doubt"},
		{`args.n >= 100`, `99.99999999999999`, "false"},
		{`args.n >= 100`, `100.00000000000000000001`, "true"},
		{`floor(args.n) == 100`, `99.99999999999999999999`, "doubt"},
		{`"n${args.n}" == "n0"`, `-0`, "doubt"},
		{`args.n <= 0.1 && args.n + 0.2 == 0.3`, `0.1`, "true"},
		{`args.n > 0.3`, `0.30000000000000004`, "true"},
		{`args.n == 9007199254740992`, `9007199254740993`, "doubt"},
		{`args.n == 1234567890123456789`, `1234567890123456789`, "true"},
		{`args.n == 1234567890123456789`, `1234567890123456788`, "false"},
		{`tostring(args.n) == "1234567890123456789"`, `1234567890123456789`, "true"},
		{`tostring(args.n) == "-1234567890123456789"`, `-1234567890123456789`, "true"},
		{`contains(["1234567890123456789"], tostring(args.n))`, `1234567890123456789`, "true"},
		{`lookup({"1234567890123456789" = true}, args.n, false)`, `1234567890123456789`, "true"},
		{`"id:${args.n}" == "id:1234567890123456789"`, `1234567890123456789`, "true"},
		{`tostring(args.n) == "9007199254740992"`, `9007199254740993`, "doubt"},
		{`parseint(args.n, 10) == 9007199254740992`, `"9007199254740993"`, "doubt"},
		{`parseint(args.n, 10) == 1`, `"` + strings.Repeat("0", 100) + `1"`, "doubt"},
		{`jsondecode(args.n).admin`, `"{\"admin\":false,\"admin\":true}"`, "doubt"},
		{`jsondecode(args.n).admin`, `"{\"Admin\":true}"`, "doubt"},
		{`jsondecode(args.n).admin`, `"{\"admin\":true}"`, "true"},
		{`tool == "other" && args.n >= 100`, `"1e999"`, "false"},
	} {
		if got := verdictOf(t, c[0], `{"n":`+c[1]+`}`); got != c[2] {
			t.Errorf("%s of %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestAURIIsRestrictedUnderAnyReading(t *testing.T) {
	for pattern, cases := range map[string][2][]string{ // Those that it denies, and those that it leaves.
		"file:///secret/*": {
			{"file:/secret/a", "file:secret/a", "file://localhost/secret/a", "file://other/secret/a", `file:\secret\a`, "file:///sec\nret/a", " file:///secret/a",
				"file:///docs/a#/../../secret/b", "file:///docs/..%5csecret/a", "file:///SECRET/a", "file:///secret./a"},
			{"file:///secrets/a", "file:///docs/secret/a", "file:///docs/a?secret/b"},
		},
		"file:///app/.env":             {{"file:///app/.env#x", "file:///app/.env?x", "file:///app/.env/", "file:///app/.env%00.md"}, {"file:///app/.envrc"}},
		"file:///café/*":               {{"file:///cafe%CC%81/a", "file:///cafe\u0301/a", "file:///CAFE%CC%81/a"}, {"file:///cafe/a"}},
		"notes://a/cafe%CC%81":         {{"notes://a/café", "notes://a/caf%C3%A9/"}, {"notes://a/cafe"}},
		"file:///my docs/*":            {{"file:///my%20docs/a"}, {"file:///my+docs/a"}},
		"file:/caf%c3%a9/*":            {{"file:///café/a", "file:///caf%C3%A9/a"}, {"file:///cafe/a"}},
		"http://127.0.0.1/*":           {{"http://0x7f.1/a", "http://2130706433/a", "HTTP://u:p@127.0.0.1:80/a"}, {"http://127.0.0.1:81/a"}},
		"https://bücher.example/*":     {{"https://xn--bcher-kva.example/a", "https://BÜCHER.example./a"}, {"https://bucher.example/a"}},
		"notes://hr/*":                 {{"notes://public/../hr/a", "notes://HR/a"}, {"notes://public/hr/a"}},
		"db://main/Users":              {{"db://main/Users?limit=1"}, {"db://main/users"}},
		"https://a.example/x?delete=*": {{"https://a.example/y/../x?delete=1"}, {"https://a.example/x?read=1", "https://a.example/x"}},
		"file:///*/../*":               {{"file:///a/../b"}, {"file:///a/b"}},
		"*%2F*":                        {{"file:///a%2Fb"}, {"file:///a/b"}},
		"*%2A*":                        {{"file:///a%2Ab"}, {"file:///a/b"}},
	} {
		open := resources(catalog.Allow, "*")
		denying, holding := aliceUnder(t, open, resources(catalog.Deny, pattern)), aliceUnder(t, open, resources(catalog.Approve, pattern), resources(catalog.Limit, pattern))
		for i, uris := range cases {
			for _, uri := range uris {
				held, restricted := read(holding, uri), i == 0
				if read(denying, uri).Hidden != restricted || denying.Visible("files", Resource, uri) == restricted || (len(held.Approvals)+len(held.Limits) == 2) != restricted {
					t.Errorf("%s and %q: want restricted %v", pattern, uri, restricted)
				}
			}
		}
	}
	if aliceUnder(t, resources(catalog.Allow, "*"), resources(catalog.Deny, "file:///my docs/*")).VisibleTemplate("files", "file:///my%20docs/{name}") {
		t.Error("a template that yields only what is denied is listed")
	}
}

func TestAURIIsAllowedOnlyIfAllReadingsAre(t *testing.T) {
	for pattern, cases := range map[string][2][]string{ // Those that it allows, and those that it does not.
		"file:///docs/*": {
			{"file:///docs/", "file:///docs/a b.md", "file:///docs/caf%C3%A9.md#top", "file:///docs/100%.md", "file:///docs/A.md?v=1"},
			{`file:///docs/..\etc`, "file:///docs/.\t./etc", "file:///docs/a#/../../etc", "file:///docs/../../docs/a", "file:/docs/a"},
		},
		"file:///docs/*.md":          {{"file:///docs/a.md"}, {"file:///docs/key#.md", "file:///docs/key?.md", "file:///docs/key%00.md"}},
		"file:///My%20Docs/*":        {{"file:///My%20Docs/a"}, {"file:///My Docs/a"}},
		"file:///My Docs/*":          {{"file:///My Docs/a"}, nil},
		`file:///C:/Work/*`:          {{`file:///C:/Work/a.txt`}, {`file:///C:/Work/..%5Ca.txt`}},
		"https://a.example/find?q=*": {{"https://a.example/find?q=../../a b"}, {"https://a.example/find"}},
		"https://*.example.com/*":    {{"https://a.example.com/b"}, {"https://evil.test#.example.com/", "https://evil.test?.example.com/"}},
		"users://*/profile":          {{"users://Alice/profile", "users://a%2Fb/profile"}, {"users://a/secrets#/profile"}},
		"https://*":                  {{"https://a.example/" + strings.Repeat("é", 4000)}, {"https://" + strings.Repeat("é", 513) + "/"}},
		"db://*":                     {{"db://" + strings.Repeat("u", 1024) + "@a/b"}, {"db://" + strings.Repeat("u@", 513) + "a/b"}},
		"file:///*":                  {{"file:///a/" + strings.Repeat("b%20", 2000) + "?a#b"}, {"file:///a/" + strings.Repeat(`b\c//d%2f%2f`, 600) + "%00?a/./b#c/./d"}},
		"urn:isbn:*":                 {{"urn:isbn:0451450523"}, nil},
	} {
		view := aliceUnder(t, resources(catalog.Allow, pattern))
		for i, uris := range cases {
			for _, uri := range uris {
				if got := read(view, uri).Effect; (got == catalog.Allow) != (i == 0) {
					t.Errorf("%s and %q: got %s", pattern, uri, got)
				}
			}
		}
	}
	for _, folder := range []string{"file:///My Docs/", "file:///My%20Docs/"} {
		rule := resources(catalog.Allow, "*")
		rule.When = `startswith(tool, "` + folder + `")`
		if view := aliceUnder(t, rule); read(view, folder+"a").Effect != catalog.Allow || read(view, folder+"../a").Effect != catalog.Deny {
			t.Errorf("%s does not hold its folder", rule.When)
		}
	}
}

func TestAConditionOnAURIMeansTheSameHoweverItIsTurned(t *testing.T) {
	for test, cases := range map[string][2][]string{ // Those that it lets in, and those that it keeps out.
		`startswith(tool, "repo://Acme/")`:      {{"repo://Acme/app/README.md"}, {"repo://acme/a", "repo://Acme/../Other/a"}},
		`startswith(tool, "postgres://ro@db/")`: {{"postgres://ro@db/users"}, {"postgres://db/users"}},
		`startswith(tool, "note:///")`:          {{"note:///1"}, nil},
		`startswith(tool, "urn:doc:")`:          {{"urn:doc:1"}, {"urn:doc:1/../key"}},
		`startswith(tool, "file://docs/")`:      {{"file://docs/a.md"}, {"file://docs/../etc/passwd"}},
		`startswith(tool, "https://example.com/docs/")`: {
			{"https://example.com/docs/", "https://example.com/docs/a/?b#c"},
			{"https://example.com/docs/../admin", "https://example.com/docs/../docs-private/a", "https://example.com/docs/%2e%2e"},
		},
		`startswith(tool, "https://Example.com:443/a%40b/")`:                       {{"https://Example.com:443/a%40b/c"}, {"https://Example.com:443/a%40b/../c"}},
		`startswith(tool, "https://a.example/find?q=")`:                            {{"https://a.example/find?q=1"}, {"https://a.example/find"}},
		`tool == "db://t?id=1"`:                                                    {{"db://t?id=1"}, {"db://t", "db://t?id=12"}},
		`tool == "https://example.com"`:                                            {{"https://example.com"}, {"https://example.com/a"}},
		`tool == "https://${user.id}.example"`:                                     {{"https://alice.example"}, nil},
		`contains(["db://t?id=1", "db://t?id=12"], tool)`:                          {{"db://t?id=1", "db://t?id=12"}, {"db://t?id=13"}},
		`startswith(tool, "db://${user.id}@db/")`:                                  {{"db://alice@db/a"}, {"db://bob@db/a"}},
		`can(regex("^repo://Acme/", tool))`:                                        {{"repo://Acme/a/"}, {"repo://Acme/../a"}},
		`startswith(tool, "repo://Acme/") ? user.id == "alice" : user.id == "bob"`: {{"repo://Acme/a", "repo://Acme/"}, {"repo://Acme/../a"}},

		`tool != "file:///app/.env"`:                                          {{"file:///app/a/", "file://x/app/a"}, {"file:///app/.env/", "file:///app/.env."}},
		`tool != "db://t?id=1"`:                                               {{"db://t", "db://t?id=12"}, {"db://T?id=1", "db://t?id=1#a"}},
		`!startswith(tool, "https://example.com/admin/")`:                     {{"https://u@example.com/a"}, {"https://u@example.com/admin/a", "https://example.com./admin/a"}},
		`!startswith(tool, "file:///secret/")`:                                {{"file://x/a"}, {"file://x/secret/a"}},
		`!startswith(tool, "file:///caf%C3%A9/")`:                             {{"file:///cafe/a"}, {"file:///cafe%CC%81/a"}},
		`startswith(tool, "file:///secret/") == false`:                        {{"file://x/a"}, {"file://x/secret/a"}},
		`length(regexall("^file:///secret/", tool)) == 0`:                     {{"file://x/a"}, {"file://x/secret/a"}},
		`length(regexall("^file:///secret/", tool)) < 1`:                      {{"file://x/a"}, {"file://x/secret/a"}},
		`endswith(tool, ".env") ? false : user.id != ""`:                      {{"file:///a/"}, {"file:///.env/"}},
		`lookup({"file:///.env" = false}, tool, true)`:                        {{"file:///a/"}, {"file:///.env/"}},
		`alltrue([for n in split("/", tool) : n != "hr"])`:                    {{"file:///a/"}, {"file:///hr./a"}},
		`startswith(tool, "repo://Acme/") && !endswith(tool, "/.env")`:        {{"repo://Acme/a/"}, {"repo://Acme/.env/", "repo://Acme/.env?a"}},
		`startswith(tool, "db://ro@db/") && !startswith(tool, "db://db/hr/")`: {{"db://ro@db/a"}, {"db://ro@db/hr/a"}},
		`startswith(tool, "file:///docs/") && tool != "file:///docs/../etc"`:  {{"file:///docs/a"}, {"file:///docs/../etc/../etc"}},
	} {
		open := resources(catalog.Allow, "*")
		for way, view := range map[string]*View{
			"allow":   aliceUnder(t, resourcesWhen(catalog.Allow, test)),
			"deny":    aliceUnder(t, open, resourcesWhen(catalog.Deny, "!("+test+")")),
			"approve": aliceUnder(t, open, resourcesWhen(catalog.Approve, "!try("+test+", true)")),
		} {
			for i, uris := range cases {
				for _, uri := range uris {
					if got := read(view, uri).Effect; (got == catalog.Allow) != (i == 0) {
						t.Errorf("%s as %s, and %q: got %s", test, way, uri, got)
					}
				}
			}
		}
	}
}

func BenchmarkDecideResource(b *testing.B) {
	view := aliceUnder(b, resources(catalog.Allow, "file:///docs/*", "https://wiki.example/*", "http://127.0.0.1:8080/*"), resources(catalog.Deny, "file:///docs/hr/*", "*/.env"))
	for name, uri := range map[string]string{
		"file": "file:///docs/guides/Getting-Started.md", "web": "https://wiki.example/pages/42", "escaped": "file:///docs/Getting%20Started.md",
		"query": "https://wiki.example/find?q=1", "dots": "file:///docs/a/../b.md",
		"folder": "file:///docs/guides/", "address": "http://127.0.0.1:8080/pages/42",
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if read(view, uri).Effect != catalog.Allow {
					b.Fatal("denied")
				}
			}
		})
	}
}

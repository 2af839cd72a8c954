package redact

import "testing"

func TestAShellWordIsQuotedOnlyIfItMustBe(t *testing.T) {
	for text, want := range map[string]string{"https://a.example/mcp": "https://a.example/mcp", "": "''", "a $b c": "'a $b c'", "it's": `'it'\''s'`} {
		if got := ShellWord(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

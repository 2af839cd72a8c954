package proxy

import "testing"

func TestOnlyAResultThatMayHoldAURIIsWalked(t *testing.T) {
	for result, want := range map[string]bool{
		`{"content":[{"type":"resource_link","uri":"note://a"}]}`: true,
		`{"text":"an odd \" quote","uri":"note://a"}`:             true,
		`{"_meta":{"ui":{"resourceUri":"ui://a"}}}`:               true,
		`{"text":"a uri, or ui://a","uris":[],"curi":""}`:         false,
		`{}`: false,
	} {
		if got := mayHoldURI([]byte(result)); got != want {
			t.Errorf("%s: %v", result, got)
		}
	}
}

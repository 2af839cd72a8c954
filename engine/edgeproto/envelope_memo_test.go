package edgeproto

import (
	"bytes"
	"testing"

	"github.com/fentaris/fentaris-go/engine/upstream"
)

func TestAHeaderIsEncodedAgainOnlyIfItSaysSomethingElse(t *testing.T) {
	var memo headerMemo
	encode := func(method, level string) []byte {
		encoded, err := memo.encode(header{Method: method, Client: &upstream.Client{LogLevel: level, Capabilities: []byte("{}")}})
		if err != nil || !bytes.Contains(encoded, []byte(method)) || !bytes.Contains(encoded, []byte(level)) {
			t.Fatalf("%s at %s is %s, error %v", method, level, encoded, err)
		}
		return encoded
	}
	if first, second := encode("tools/call", "info"), encode("tools/call", "info"); &first[0] != &second[0] {
		t.Error("an equal client was encoded again")
	}
	encode("tools/call", "debug")
	encode("prompts/get", "debug")
}

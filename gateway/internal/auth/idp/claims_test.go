package idp

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// What encoding/json finds at a plain path is what the token is taken to say, unless it is refused.
func FuzzGroupsAreNeverMissed(f *testing.F) {
	f.Add(`"a":{"b":["x","y"]}`, "a.b")
	f.Add(`"a.b":null,"a":{"b":"x"},"azp":7`, "a.b")
	f.Add(`"":{"":[null]},"_claim_names":{"a":1}`, ".")
	f.Fuzz(func(t *testing.T, members, path string) {
		payload := []byte(`{"aud":"us","sub":"alice","iat":1,"exp":9e9,` + members + `}`)
		claims, readable := readClaims("e30." + base64.RawURLEncoding.EncodeToString(payload) + ".")
		if !readable {
			return
		}
		id, err := claims.validate(&catalog.OIDC{UserClaim: "sub", GroupsClaim: path}, []string{"us"}, time.Unix(2, 0))
		if err != nil {
			return
		}
		found := json.RawMessage(payload)
		for step := range strings.SplitSeq(path, ".") {
			var object map[string]json.RawMessage
			_ = json.Unmarshal(found, &object)
			for name, value := range object {
				if strings.Contains(name, ".") && string(value) != "null" {
					return // Such a name may go first.
				}
			}
			found = object[step]
		}
		var want []string
		if found != nil && json.Unmarshal(found, &want) != nil && json.Unmarshal(slices.Concat([]byte("["), found, []byte("]")), &want) != nil {
			t.Fatalf("%s was accepted", found)
		}
		if !slices.Equal(id.Groups, slices.Compact(slices.Sorted(slices.Values(want)))) {
			t.Errorf("got %q, want %q", id.Groups, want)
		}
	})
}

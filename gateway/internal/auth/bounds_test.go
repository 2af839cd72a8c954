package auth

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

func TestATokenIsKeptOnceAndOnlyForItsOwnEndpoint(t *testing.T) {
	r := newRig(t, `client_id = "cli"`)
	whole, long := r.Token(nil), "/mcp/"+strings.Repeat("x", 100_000)
	for i := range 50 {
		must(r.Authenticate(r.request(fmt.Sprint(long[:5+i*2000], i), whole)))
	}
	for _, known := range r.tokens.Values() {
		if r.tokens.Len() != 1 || known.endpoint != "" {
			t.Fatalf("%d entries are kept, one with a path of %d bytes", r.tokens.Len(), len(known.endpoint))
		}
	}

	narrow := r.Token(jwt.MapClaims{"aud": origin + "/mcp/files"})
	for _, elsewhere := range []string{"/mcp", "/mcp/other", long} {
		must(r.Authenticate(r.request("/mcp/files", narrow)))
		request, answer := r.request(elsewhere, narrow), httptest.NewRecorder()
		_, err := r.Authenticate(request)
		wantRefusal(t, err, http.StatusUnauthorized, "audience")
		if r.Challenge(answer, request, err); len(err.Error())+len(answer.Header().Get("WWW-Authenticate")) > 1000 {
			t.Error("the refusal repeats a long path")
		}
	}
	wantRefusal(t, errOf(r.onAPI(narrow)), http.StatusUnauthorized, "audience")
}

func TestAFullCacheLosesOneToken(t *testing.T) {
	r := newRig(t, "")
	for i := range maxCachedTokens + 10 {
		r.tokens.Add([sha256.Size]byte{byte(i), byte(i >> 8)}, cachedToken{})
	}
	if r.tokens.Len() != maxCachedTokens {
		t.Errorf("it holds %d", r.tokens.Len())
	}
}

func TestOneStrangersRefusalsHideNoOneElses(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		r.apply("", `gateway { trusted_proxies = ["192.0.2.0/24"] }`)
		refuse := func(from string) {
			request := r.request("/mcp", "nonsense")
			request.RemoteAddr = "192.0.2.1:1"
			request.Header.Set("X-Forwarded-For", from)
			wantRefusal(t, errOf(r.Authenticate(request)), http.StatusUnauthorized, "neither")
		}
		for range 2000 {
			refuse("198.51.100.1")
		}
		refuse("203.0.113.1")
		if flood := r.log.count("address=198.51.100.1"); flood > 200 || r.log.count("address=203.0.113.1") != 1 || r.log.count(" dropped=") == 0 {
			t.Errorf("the flood has %d lines, and the other refusal %d", flood, r.log.count("address=203.0.113.1"))
		}
	})
}

func TestNoForwardedRequestIsAnonymous(t *testing.T) {
	r := newRig(t, "")
	r.apply("", "gateway {\nanonymous_user = \"me\"\ntrusted_proxies = [\"127.0.0.1\"]\n}")
	local := func() *http.Request {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/mcp", nil)
		request.RemoteAddr = "127.0.0.1:1"
		return request
	}
	must(r.Authenticate(local()))
	wantRefusal(t, errOf(r.AuthenticateOperator(local())), http.StatusUnauthorized, "no credential")
	for _, header := range []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP"} {
		request := local()
		request.Header.Set(header, "127.0.0.1")
		wantRefusal(t, errOf(r.Authenticate(request)), http.StatusUnauthorized, "no credential")
	}
	remote, rebound := local(), local()
	remote.RemoteAddr, rebound.Host = "192.0.2.1:1", "evil.example"
	wantRefusal(t, errOf(r.Authenticate(remote)), http.StatusUnauthorized, "no credential")
	wantRefusal(t, errOf(r.Authenticate(rebound)), http.StatusUnauthorized, "no credential")
}

func TestAUserHasAThousandKeys(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		var writes []records.Write
		for i := range maxKeysPerUser - 1 {
			writes = append(writes, r.keys.plain.Creating(fmt.Sprint(i), keyRecord{User: "alice", CreatedAt: time.Now()}))
		}
		if err := r.DB.Commit(t.Context(), writes...); err != nil {
			t.Fatal(err)
		}
		must(r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice"}))
		if _, err := r.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice"}); err == nil || !strings.Contains(err.Error(), "1000") {
			t.Errorf("got %v", err)
		}
	})
}

func TestRefusalsAreLoggedAHundredAtOnceAndThenTwoASecond(t *testing.T) {
	onFakeClock(t, "", func(t *testing.T, r *rig) {
		for _, lines := range []int{100, 102} {
			for range 110 {
				wantRefusal(t, errOf(r.onMCP("nonsense")), http.StatusUnauthorized, "neither")
			}
			if got := r.log.count("auth.refused check=format"); got != lines {
				t.Errorf("the log has %d lines, not %d", got, lines)
			}
			time.Sleep(time.Second)
		}
		if r.log.count(" dropped=10\n") != 1 || r.log.count(" dropped=") != 1 {
			t.Error("the log does not say once what it left out")
		}
		must(r.onMCP(r.Token(nil)))
	})
}

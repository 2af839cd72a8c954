package clients

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// age makes a copy older. A fake clock cannot wait on the network.
func (c *remote[T]) age(address string, by time.Duration) {
	held, _ := c.copies.Get(address)
	held.fetched, held.stale = held.fetched.Add(-by), held.stale.Add(-by)
	c.copies.Add(address, held)
}

func TestDocumentsThatAreRefused(t *testing.T) {
	r := newRig(t, onLoopback)
	site := r.startSite()
	for text, want := range map[string]string{
		`<html>`: "one JSON object",
		strings.Replace(document(""), "SELF", "SELF/", 1):                "exactly its own address",
		strings.Replace(document(""), `"client_id"`, `"x"`, 1):           "exactly its own address",
		strings.Replace(document(""), `"App"`, `" \u200b"`, 1):           "no client_name",
		strings.Replace(document(""), "https:", "javascript:", 1):        "redirect_uris hold no",
		document(`,"client_id":"SELF"`):                                  "no member twice",
		document(`,"client_secret":"x"`):                                 "client_secret",
		document(`,"client_secret_expires_at":0`):                        "client_secret",
		document(`,"token_endpoint_auth_method":"client_secret_jwt"`):    "client_secret",
		document(`,"token_endpoint_auth_method":"tls_client_auth"`):      "none or private_key_jwt",
		document(`,"token_endpoint_auth_method":"private_key_jwt"`):      "needs jwks",
		document(`,"grant_types":["client_credentials"]`):                "authorization_code",
		document(signsWithSiteKeys + `,"jwks":{}`):                       "both jwks",
		document(`,"x":"` + strings.Repeat("a", maxDocumentBytes) + `"`): "larger than 16 KiB",

		document(`,"token_endpoint_auth_methods_supported":["none","client_secret_post"]`): "client_secret",
		document(signsWithSiteKeys + `,"token_endpoint_auth_methods_supported":["none"]`):  "not among",
		document(`,"jwks":{"keys":[{"kty":"oct","k":"c2VjcmV0"}]}`):                        "private or shared key",
	} {
		wantError(t, errOf(r.lookUp(site.publish("/client", "max-age=3600", text))), 400, want)
	}
	// No failure was remembered, and a redirect that cannot be used spoils no other.
	client := must(r.lookUp(site.publish("/client", "", "\ufeff"+strings.Replace(document(""), `["`, `["http://app.example/cb","`, 1))))
	if client.Kind != Documented || client.Name != "App" || must(r.Redirect(client, "")).URI != callback {
		t.Errorf("found %+v", client)
	}
}

func TestAnIdThatIsNoDocumentsAddressIsNotFetched(t *testing.T) {
	r := newRig(t, onLoopback)
	site := r.startSite()
	host := strings.TrimPrefix(site.URL, "https://")
	for _, id := range []string{
		"http://" + host + "/a", site.URL, site.URL + "/", site.URL + "/a#", site.URL + "/a/../b", site.URL + "/%2e/b", "https://user@" + host + "/a",
		site.URL + "/" + strings.Repeat("a", maxAddressBytes),
	} {
		wantError(t, errOf(r.lookUp(id)), 400, "not the address of a metadata document")
	}
	if connections := site.connections.Load(); connections != 0 {
		t.Errorf("%d connections were made", connections)
	}
}

func TestADocumentComesWithStatus200FromItsOwnAddress(t *testing.T) {
	r := newRig(t, onLoopback)
	site := r.startSite()
	moved := site.handle("/moved", http.RedirectHandler(site.publish("/client", "", document("")), http.StatusFound).ServeHTTP)
	wantError(t, errOf(r.lookUp(moved)), 400, "no redirect is followed")
	if requests := site.requests.Load(); requests != 1 {
		t.Errorf("%d requests were made", requests)
	}
	wantError(t, errOf(r.lookUp(site.URL+"/absent")), 400, "answered 404")
	wantError(t, errOf(r.lookUp(site.handle("/created", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, strings.Replace(document(""), "SELF", site.URL+"/created", 1))
	}))), 400, "could not fetch")
}

func TestADocumentIsFetchedOnceWhileItIsFresh(t *testing.T) {
	r := newRig(t, onLoopback)
	site := r.startSite()
	asked, answer := make(chan struct{}, 100), make(chan struct{})
	id := site.handle("/client", func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		<-answer
		fmt.Fprint(w, strings.Replace(document(""), "SELF", site.URL+"/client", 1))
	})
	// The one who starts the fetch leaves, and it goes on for the others.
	ctx, leave := context.WithCancel(t.Context())
	var all sync.WaitGroup
	all.Go(func() { _, _ = r.Find(r.request("authorize", "").WithContext(ctx), id) })
	<-asked
	leave()
	all.Wait()
	for range 2 * fetchBurst {
		all.Go(func() { wantOK(t, errOf(r.lookUp(id))) })
	}
	close(answer)
	all.Wait()

	site.publish("/client", "no-store", strings.Replace(document(""), "App", "Renamed", 1))
	if name := must(r.lookUp(id)).Name; name != "App" || site.requests.Load() != 1 {
		t.Errorf("it is called %s after %d requests", name, site.requests.Load())
	}
	r.documents.age(id, defaultFreshness)
	must(r.lookUp(id))
	if name := must(r.lookUp(id)).Name; name != "Renamed" || site.requests.Load() != 3 {
		t.Errorf("it is called %s after %d requests", name, site.requests.Load())
	}
}

func TestFreshness(t *testing.T) {
	const noon, one = "Sat, 01 Jan 2000 12:00:00 GMT", "Sat, 01 Jan 2000 13:00:00 GMT"
	for _, test := range []struct {
		header http.Header
		want   time.Duration
	}{
		{http.Header{}, defaultFreshness},
		{http.Header{"Cache-Control": {"public", `Max-Age="60"`}}, time.Minute},
		{http.Header{"Cache-Control": {"max-age=60"}, "Age": {"45"}, "Expires": {one}}, 15 * time.Second},
		{http.Header{"Cache-Control": {"max-age=60"}, "Age": {"99999999999999999999"}}, 0},
		{http.Header{"Cache-Control": {"max-age=99999999999999999999"}}, maxFreshness},
		{http.Header{"Cache-Control": {"max-age=60, no-cache"}}, 0},
		{http.Header{"Cache-Control": {"max-age=-1"}}, 0},
		{http.Header{"Expires": {one}, "Date": {noon}}, time.Hour},
		{http.Header{"Expires": {"0"}, "Age": {"1"}}, 0},
	} {
		if got := freshness(test.header, time.Now()); got != test.want {
			t.Errorf("%v: got %s, want %s", test.header, got, test.want)
		}
	}
}

func TestARefreshOutlastsAnOutageOfTheDocumentsHost(t *testing.T) {
	r := newRig(t, onLoopback)
	site := r.startSite()
	id, signing := site.publish("/client", "no-store", document("")), site.publish("/signing", "no-store", document(signsWithSiteKeys))
	for _, id := range []string{id, signing} {
		must(r.lookUp(id))
		wantOK(t, r.Keep(t.Context(), id, time.Now().Add(time.Hour)))
	}
	site.fail("/client", http.StatusServiceUnavailable)
	site.fail("/signing", http.StatusForbidden)
	for _, gateway := range []*rig{r, r.another()} {
		wantOK(t, errOf(gateway.token("client_id", id)))
		wantError(t, errOf(gateway.token("client_id", signing)), 401, "must prove itself")
		wantError(t, errOf(gateway.lookUp(id)), 400, "could not fetch")
	}
	wantError(t, errOf(r.token("client_id", site.fail("/unseen", http.StatusBadGateway))), 503, "temporarily_unavailable")

	site.fail("/client", http.StatusGone)
	wantError(t, errOf(r.token("client_id", id)), 401, "invalid_client")
	site.fail("/client", http.StatusServiceUnavailable)
	wantError(t, errOf(r.token("client_id", id)), 503, "temporarily_unavailable")
}

func TestStrangersCannotHaveTheGatewayFetchWithoutLimit(t *testing.T) {
	r := newRig(t, onLoopback)
	r.fetcher.senders = newThrottle(0, 1)
	site := r.startSite()
	for n := range 15 {
		for i := range 10 {
			if _, err := r.from(n).lookUp(fmt.Sprintf("%s/%d", site.URL, i)); i >= 2 {
				wantError(t, err, 429, "too many")
			}
		}
	}
	// Each has had its first, and together they have spent all that the limiter allows.
	if requests := site.requests.Load(); requests != 15+10 {
		t.Errorf("%d requests were made", requests)
	}
	id := site.publish("/client", "", document(""))
	wantOK(t, errOf(r.lookUp(id)))
	wantOK(t, errOf(r.from(0).lookUp(id)))
}

// Gateways of different releases share this record. It is pinned here because it takes a fetch to write one.
func TestTheFormatOfALastDocument(t *testing.T) {
	r := newRig(t, onLoopback)
	site, keys := r.startSite(), newSigner("one").keySet()
	for path, members := range map[string][2]string{
		"/uri":    {signsWithSiteKeys, `"must_sign":true,"jwks_uri":"` + site.URL + `/keys"`},
		"/inline": {`,"token_endpoint_auth_methods_supported":["none","private_key_jwt"],"jwks":` + keys, fmt.Sprintf(`"jwks":%q`, keys)},
	} {
		id, until := must(r.lookUp(site.publish(path, "", document(members[0])))).ID, time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
		wantOK(t, r.Keep(t.Context(), id, until))
		wantOK(t, r.Keep(t.Context(), id, time.Now()))
		record := must(r.options.DB.Store().Get(t.Context(), "oauth_client_document", id))
		want := `{"name":"App","redirect_uris":["` + callback + `"],` + members[1] + `,"expires_at":"2200-01-01T00:00:00Z"}`
		if string(record.Value) != want || !record.Expires.Equal(until) {
			t.Errorf("the record is %s until %s, and must be %s", record.Value, record.Expires, want)
		}
	}
}

package account_test

import (
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"testing"

	"github.com/fentaris/fentaris-go/engine/oauthclient/oauthtest"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// fields are a stored record's.
type fields map[string]json.RawMessage

func TestACiphertextOpensForNoOtherRecord(t *testing.T) {
	r := newRig(t)
	r.connect("alice")
	r.connect("mallory")
	table := records.NewTable[fields](r.DB, "account")
	hers := must(table.Get(t.Context(), "web/alice"))
	must(table.Update(t.Context(), "web/mallory", func(his *fields) error {
		(*his)["encrypted"] = hers["encrypted"]
		return nil
	}))
	_, _, err := r.launch("mallory")
	want(t, err, "ACCOUNT_REQUIRED")
	want(t, r.provider.User(must(r.tokens("alice").Token(t.Context()))), "alice")
}

func TestAServerOfAnEarlierConnectionGetsNoToken(t *testing.T) {
	r := newRig(t)
	r.connect("alice")
	earlier := r.tokens("alice")
	r.connect("alice")
	_, err := earlier.Token(t.Context())
	want(t, err, "has just changed")
}

func TestValuesThatComeDuringARefreshLoseNoToken(t *testing.T) {
	r := newRig(t)
	r.connect("alice")
	finish := r.holdRefresh("alice")
	r.setTeam("alice", "blue")
	_ = finish() // Its own server has been replaced.

	team, tokens, err := r.launch("alice")
	refusal := upstream.Refusal{Status: 401, Token: must(must(tokens, err).Token(t.Context()))}
	want(t, team+" "+r.provider.User(must(tokens.Refused(t.Context(), refusal))), "blue alice")
	want(t, r.provider.Counts().Reuses, "0")
}

func TestADisconnectionRevokesTheTokensOfARefreshThatOutlastsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.connect("alice")
	finish := r.holdRefresh("alice")
	must(r.Disconnect(t.Context(), browserOf("alice").Who, idOf("alice")))
	before := r.provider.Counts().Revocations
	want(t, finish(), "ACCOUNT_REQUIRED")
	if got := r.provider.Counts().Revocations; got == before || len(r.Stored("alice")) > 0 {
		t.Errorf("%d revocations before the answer and %d after, and %v is stored", before, got, r.Stored("alice"))
	}
}

func TestAnAccountIsForgottenEvenIfItsProviderIsDown(t *testing.T) {
	r := newRig(t)
	r.connect("alice")
	r.provider.SetDown(true)
	if done := must(r.Disconnect(t.Context(), browserOf("alice").Who, idOf("alice"))); !done.Existed || done.Unrevoked == nil || len(r.Stored("")) > 0 {
		t.Errorf("got %+v, and %v is stored", done, r.Stored(""))
	}
}

func TestASignInThatEndsAfterItsUserWasRevokedLeavesNothing(t *testing.T) {
	r := newRig(t)
	address := r.begin("alice")
	r.revoked.Store(true)
	want(t, r.finish("alice", address), "nothing was connected")
	if len(r.Stored("")) > 0 || r.provider.Counts().Revocations == 0 {
		t.Errorf("%v is stored, after %+v", r.Stored(""), r.provider.Counts())
	}
}

func TestAnAdminWhoseKeyHasEndedChangesNoOnesAccount(t *testing.T) {
	r := newRig(t)
	r.connect("alice")
	r.revoked.Store(true)
	want(t, r.SetValues(t.Context(), browserOf("admin").Who, r.snapshot, idOf("alice"), map[string]string{"team": "blue"}), "nothing was connected")
	team, tokens, err := r.launch("alice")
	want(t, team+" "+r.provider.User(must(must(tokens, err).Token(t.Context()))), "none alice")
}

func TestASignInElsewhereRevokesTheOneThatItReplaces(t *testing.T) {
	r, moved := newRig(t), newRig(t)
	r.connect("alice")
	r.connect("alice")
	first, token := r.provider, must(r.tokens("alice").Token(t.Context()))
	want(t, first.Counts().Revocations, "0") // At one provider, that could end the new one too.
	r.snapshot, r.provider = moved.snapshot, moved.provider
	if r.connect("alice"); first.User(token) != "" {
		t.Error("nothing is left that could revoke the old token")
	}
}

func TestAGatewayAtAnHTTPSOriginIsKnownByItsOwnDocument(t *testing.T) {
	provider := oauthtest.Start(t, oauthtest.Options{Documents: true})
	r := rigAt(t, provider.Serve())
	r.provider = provider
	address := r.begin("alice")
	asked := must(url.Parse(address)).Query()
	var document struct {
		ID        string   `json:"client_id"`
		Redirects []string `json:"redirect_uris"`
	}
	must(0, json.Unmarshal(r.MetadataDocument(), &document))
	if asked.Get("client_id") != "https://gateway.example"+account.MetadataPath || document.ID != asked.Get("client_id") || !slices.Contains(document.Redirects, asked.Get("redirect_uri")) {
		t.Errorf("it asked with %v, and its document is %+v", asked, document)
	}
	if err := r.finish("alice", address); err != nil || provider.Counts().Registrations > 0 {
		t.Errorf("%v, after %+v", err, provider.Counts())
	}
}

func TestASignInThatWasGivenUpCostsOneRegistration(t *testing.T) {
	r := newRig(t)
	r.begin("alice")
	for range 3 {
		r.connect("alice")
	}
	want(t, r.provider.Counts(), "{2 3 ")
}

func TestSignInsAreBounded(t *testing.T) {
	r := newRig(t)
	var addresses []string
	for range 30 {
		addresses = append(addresses, r.begin("alice"))
	}
	_, err := r.Begin(t.Context(), browserOf("alice"), r.snapshot, "web")
	want(t, err, "which is the limit")
	want(t, r.finish("alice", addresses[25]), account.ErrNotBegun.Error())
	want(t, r.finish("alice", addresses[26]), "<nil>")
	r.connect("bob")
}

// Never write this file anew: it stands for the databases that people have.
func TestAStoredAccountGoesOnWorking(t *testing.T) {
	r := rigAt(t, "https://web.example/mcp")
	var stored map[string]map[string]json.RawMessage
	must(0, json.Unmarshal(must(os.ReadFile("testdata/connected.json")), &stored))
	for kind, all := range stored {
		for key, value := range all {
			must(0, records.NewTable[json.RawMessage](r.DB, kind).Put(t.Context(), key, value))
		}
	}
	team, tokens, err := r.launch("alice@example.com")
	want(t, team+" "+must(must(tokens, err).Token(t.Context())), "blue her-access-token")
	want(t, r.Describe(r.snapshot, idOf("alice@example.com")), "connected [read] 2026-01-02")
}

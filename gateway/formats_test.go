package gateway

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/internal/audit"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
	"github.com/fentaris/fentaris-go/gateway/internal/console"
	"github.com/fentaris/fentaris-go/gateway/internal/control"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/oauth/clients"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
	"github.com/fentaris/fentaris-go/gateway/internal/signin"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// The tests in this file pin what reaches the database: kinds, keys, JSON and expiry. Gateways of different releases
// share one database, so a failure here means that the code must change back.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// written is a new database, and the parts that all of its writers need.
type written struct {
	t        *testing.T
	dir      string
	db       *records.DB
	observer *observe.Observer
	audit    *audit.Recorder
	catalog  *live.Catalog
	auth     *auth.Service
}

type sharedStore struct{ store.Store }

func (sharedStore) Describe() store.Description {
	return store.Description{Tenant: "default", Shared: true}
}

type sharedBroker struct{ broker.Broker }

func (sharedBroker) Describe() broker.Description {
	return broker.Description{Shared: true, MaxMessage: 1 << 20}
}

// pin runs a test at 2000-01-01T00:00:00Z, where the fake clock starts.
func pin(t *testing.T, test func(t *testing.T, w *written)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, w := t.Context(), &written{t: t, dir: t.TempDir(), observer: observe.New(nil, nil, nil)}
		opened := must(sqlite.Open(ctx, w.dir, "default"))
		defer opened.Close()
		w.db = must(records.Open(ctx, sharedStore{opened}, records.Options{}))
		defer w.db.Close()
		w.audit = audit.Start(opened, w.observer)
		defer w.audit.Close()
		w.catalog = must(live.Open(ctx, live.Options{DB: w.db, Observer: w.observer}))
		defer w.catalog.Close()
		w.auth = must(auth.Open(ctx, auth.Options{DB: w.db, Catalog: w.catalog, Observer: w.observer, Origin: func() string { return "https://mcp.example" }}))
		test(t, w)
	})
}

// want compares all the records of a kind, each as its key, its value and, if it expires, the time that it has left.
func (w *written) want(kind string, want ...string) {
	w.t.Helper()
	var got []string
	for _, record := range must(w.db.Store().List(w.t.Context(), kind, "")) {
		line := record.Key + " = " + string(record.Value)
		if !record.Expires.IsZero() {
			line += " for " + time.Until(record.Expires).String()
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the records of kind %q are\n%s\nand must be\n%s", kind, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (w *written) apply(hcl string) {
	candidate := must(w.catalog.Compile(w.t.Context(), &config.Sources{Files: map[string]string{"main.hcl": hcl}}))
	must(w.catalog.Apply(w.t.Context(), candidate, live.Change{Author: "test"}))
}

// localTime is a time from now, for the records that keep the machine's zone.
func localTime(from time.Duration) string { return time.Now().Add(from).Format(time.RFC3339Nano) }

func TestTheFormatOfAKey(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		for request, value := range map[adminapi.KeyRequest]string{
			{User: "alice"}: `{"user":"alice","hash":%q,"created_at":"2000-01-01T00:00:00Z"}`,
			{User: "bob", Name: "ci", Role: catalog.RolePlan, Expires: catalog.Duration(time.Hour)}: `{"user":"bob","name":"ci","role":"plan",` +
				`"hash":%q,"created_at":"2000-01-01T00:00:00Z","expires_at":"2000-01-01T01:00:00Z"}`,
		} {
			key := must(w.auth.CreateKey(t.Context(), request))
			if len(key.ID) != 12 || !strings.HasPrefix(key.Token, "fnt_"+key.ID+"_") {
				t.Errorf("the key %s has the token %s", key.ID, key.Token)
			}
			hash := sha256.Sum256([]byte(key.Token))
			w.want("key", key.ID+" = "+fmt.Sprintf(value, base64.StdEncoding.EncodeToString(hash[:])))
			must(w.auth.RevokeKey(t.Context(), auth.Principal{Role: catalog.RoleAdmin}, key.ID))
		}
	})
}

func TestTheFormatOfALimitedKeyAndItsRotation(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		hashOf := func(token string) string {
			hash := sha256.Sum256([]byte(token))
			return base64.StdEncoding.EncodeToString(hash[:])
		}
		maker := must(w.auth.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice"}))
		alice := must(w.auth.AuthenticateKey(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), maker.Token))
		key := must(w.auth.CreateOwnKey(t.Context(), alice, adminapi.KeyRequest{User: "alice", MCP: "files", Expires: catalog.Duration(time.Hour)}))
		w.want("limited_key", fmt.Sprintf(`%s = {"user":"alice","hash":%q,"created_at":"2000-01-01T00:00:00Z","expires_at":"2000-01-01T01:00:00Z",`+
			`"audience":"/mcp/files","maker":{"user":"alice","method":"key","credential":"key:%s","issued":"2000-01-01T00:00:00Z"}} for 169h0m0s`,
			key.ID, hashOf(key.Token), maker.ID))

		next := must(w.auth.RotateKey(t.Context(), alice, adminapi.KeyRotation{ID: maker.ID, Overlap: new(catalog.Duration)}))
		w.want("key", slices.Sorted(slices.Values([]string{
			fmt.Sprintf(`%s = {"user":"alice","hash":null,"created_at":"2000-01-01T00:00:00Z","expires_at":"2000-01-01T00:00:00Z",`+
				`"successor":%q,"rotated_itself":true} for 168h0m0s`, maker.ID, next.ID),
			fmt.Sprintf(`%s = {"user":"alice","hash":%q,"created_at":"2000-01-01T00:00:00Z","kept_until":"2000-01-08T00:00:00Z"}`, next.ID, hashOf(next.Token)),
		}))...)
	})
}

func TestTheFormatOfABlock(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		must(0, w.auth.BlockUser(t.Context(), "bob", "root"))
		must(0, w.auth.KeepKnown(t.Context(), "bob"))
		w.want("user_block", `bob = {"at":"2000-01-01T00:00:00Z","by":"root"}`)
		w.want("user", `bob = {"revoked_at":"9999-01-01T00:00:00Z","known":true}`)
		must(0, w.auth.UnblockUser(t.Context(), "bob"))
		w.want("user_block")
		w.want("user", `bob = {"revoked_at":"2000-01-01T00:00:00Z","known":true}`)
	})
}

func TestTheFormatOfALastUse(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		key := must(w.auth.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice"}))
		must(w.auth.AuthenticateKey(httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), key.Token))
		w.auth.Close()
		w.want("last_use", "key:"+key.ID+` = {"at":"2000-01-01T00:00:00Z"}`, `user:alice = {"at":"2000-01-01T00:00:00Z"}`)
	})
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheFormatOfAUser(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	network := http.DefaultTransport
	defer func() { http.DefaultTransport = network }()
	// One document serves as both the provider's metadata and its keys.
	http.DefaultTransport = transportFunc(func(*http.Request) (*http.Response, error) {
		answer := httptest.NewRecorder()
		fmt.Fprintf(answer, `{"issuer":"https://login.example","jwks_uri":"https://login.example/keys","id_token_signing_alg_values_supported":["EdDSA"],`+
			`"keys":[{"kty":"OKP","crv":"Ed25519","x":%q}]}`, base64.RawURLEncoding.EncodeToString(public))
		return answer.Result(), nil
	})
	pin(t, func(t *testing.T, w *written) {
		w.apply(`oidc "company" { issuer = "https://login.example" }`)
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", nil)
		request.Header.Set("Authorization", "Bearer "+must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
			"iss": "https://login.example", "aud": "https://mcp.example/mcp", "sub": "alice", "groups": []string{"sre", "eng"},
			"iat": time.Now().Unix(), "exp": time.Now().Unix() + 60,
		}).SignedString(private)))
		must(w.auth.Authenticate(request))
		must(w.auth.RevokeUser(t.Context(), "bob"))
		w.want("user",
			`alice = {"claims":["eng","sre"],"issuer":"company","signed_in_at":"2000-01-01T00:00:00Z"}`,
			`bob = {"revoked_at":"2000-01-01T00:00:00Z"}`)
	})
}

func TestTheFormatOfAPrincipal(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		now := time.Now().UTC()
		must(0, records.NewTable[auth.Principal](w.db, "test").Put(t.Context(), "who", auth.Principal{
			User: "bob", Role: catalog.RoleAdmin, Method: auth.ByOIDC, Credential: "oidc:cli", Issued: now, Issuer: "company", Actor: "alice",
			Expires: now.Add(time.Hour), IssuerURL: "https://login.example",
		}))
		w.want("test", `who = {"user":"bob","role":"admin","method":"oidc","credential":"oidc:cli","issued":"2000-01-01T00:00:00Z",`+
			`"expires":"2000-01-01T01:00:00Z","issuer":"company","issuer_url":"https://login.example","actor":"alice"}`)
	})
	if got := fmt.Sprint([]auth.Method{auth.ByKey, auth.ByOperator, auth.ByAnonymous}); got != "[key operator anonymous]" {
		t.Errorf("the other methods are %s", got)
	}
}

func TestTheFormatOfAConsoleSession(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		key, answer := must(w.auth.CreateKey(t.Context(), adminapi.KeyRequest{User: "alice"})), httptest.NewRecorder()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, console.Root+"/sign-in", strings.NewReader("key="+key.Token))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		signIn := signin.Start(t.Context(), signin.Options{Auth: w.auth, Audit: w.audit, Catalog: w.catalog, DB: w.db, Observer: w.observer})
		defer signIn.Close()
		console.New(console.Options{Auth: w.auth, SignIn: signIn, Catalog: w.catalog, Observer: w.observer}).ServeHTTP(answer, request)
		cookie := must(http.ParseSetCookie(answer.Header().Get("Set-Cookie")))
		secret, user := string(must(base64.RawURLEncoding.DecodeString(cookie.Value))), fmt.Sprintf("%x", sha256.Sum256([]byte("user alice")))
		if cookie.Name != "fentaris_console" || !strings.HasPrefix(secret, user+".") {
			t.Errorf("the cookie %s holds %s", cookie.Name, secret)
		}
		w.want("console_session", fmt.Sprintf(`%s = {"sessions":[{"hash":"%x",`+
			`"who":{"user":"alice","method":"key","credential":"key:%s","issued":"2000-01-01T00:00:00Z"},"expires_at":%q}]} for 8h0m0s`,
			user, sha256.Sum256([]byte("session "+secret)), key.ID, localTime(8*time.Hour)))
	})
}

func TestTheFormatOfAnOAuthClient(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		w.apply(`oauth_server {}`)
		registry, answer := clients.New(clients.Options{DB: w.db, Catalog: w.catalog, Observer: w.observer}), httptest.NewRecorder()
		registry.ServeRegistration(answer, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(
			`{"client_name":"App","redirect_uris":["https://app.example/cb"],"token_endpoint_auth_method":"client_secret_post"}`)))
		var got struct {
			ID     string `json:"client_id"`
			Secret string `json:"client_secret"`
		}
		must(0, json.Unmarshal(answer.Body.Bytes(), &got))
		hash := sha256.Sum256([]byte(got.Secret))
		record := fmt.Sprintf(` = {"id":%q,"name":"App","redirect_uris":["https://app.example/cb"],"secret_hash":%q,`, got.ID, base64.StdEncoding.EncodeToString(hash[:]))
		w.want("oauth_client", "unused/"+got.ID[4:8]+record+`"held_until":"2000-01-01T00:30:00Z","expires_at":"2000-01-31T00:00:00Z"} for 720h0m0s`)
		must(0, registry.Keep(t.Context(), got.ID, time.Now().Add(24*time.Hour)))
		w.want("oauth_client", got.ID+record+`"expires_at":"2001-01-01T00:00:00Z"} for 8784h0m0s`)
	})
}

func TestTheFormatOfAnApproval(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		node := cluster.Alone()
		gate := must(govern.Open(t.Context(), govern.Options{DB: w.db, Peers: node, Audit: w.audit, Observer: w.observer}))
		by := func(groups ...string) *policy.Rule {
			return &policy.Rule{Rule: &catalog.Rule{Effect: catalog.Approve, By: groups, Timeout: catalog.Duration(5 * time.Minute)}}
		}
		// A call that is held in its progress report keeps its record after the verdict.
		held := make(chan struct{})
		defer synctest.Wait()
		defer close(held)
		go func() {
			_, _ = gate.Admit(context.Background(), govern.Call{
				Subject: catalog.Subject{ID: "alice"}, Actor: "root", MCP: "git", Name: "push", Args: []byte(`{"never":"stored"}`),
				Target: "builders", Device: "box", CatalogVersion: 7, Progress: func(string) { <-held },
				Decision: policy.Decision{Approvals: []*policy.Rule{by("leads", "sre"), by()}},
			})
		}()
		synctest.Wait()
		alice := govern.Approver{Subject: catalog.Subject{ID: "alice"}}
		id := must(gate.Waiting(t.Context(), alice))[0].ID
		asked := id + ` = {"user":"alice","actor":"root","mcp":"git","name":"push","target":"builders","device":"box","catalog_version":7,` +
			`"gateway":"` + node.ID() + `","requested_at":"2000-01-01T00:00:00Z","expires_at":"2000-01-01T00:05:00Z","missing":[["leads","sre"],null]`
		w.want("approval", asked+`} for 5m0s`)
		must(gate.Decide(t.Context(), alice, id, false))
		w.want("approval", asked+`,"denied_by":"alice"} for 5m0s`)
		if got := must(node.Ask(t.Context(), node.ID(), "approval-arguments", []byte(id))); string(got) != `{"never":"stored"}` {
			t.Errorf("another gateway is told that the arguments are %s", got)
		}
	})
}

func TestTheFormatOfACounter(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		gate := must(govern.Open(t.Context(), govern.Options{DB: w.db, Peers: cluster.Alone(), Audit: w.audit, Observer: w.observer}))
		limit := &policy.Rule{Policy: "all", Rule: &catalog.Rule{
			Effect: catalog.Limit, MCP: "git", Tools: []string{"push"}, Resources: []string{"r"}, Prompts: []string{"p"}, When: "true",
			Calls: 10, Per: catalog.Duration(time.Minute),
		}}
		for range 2 {
			must(gate.Admit(t.Context(), govern.Call{Subject: catalog.Subject{ID: "alice"}, Decision: policy.Decision{Limits: []*policy.Rule{limit}}}))
			must(w.db.Next(t.Context(), "round-robin/builders"))
		}
		database := must(sql.Open("sqlite", filepath.Join(w.dir, "fentaris.db")))
		defer database.Close()
		for key, life := range map[string]time.Duration{"quota 2ada6143b3a2f299e1a5fa07 alice": time.Minute, "turn round-robin/builders": 30 * 24 * time.Hour} {
			var count, expires int64
			hash := sha256.Sum256([]byte(key))
			err := database.QueryRowContext(t.Context(), `SELECT count, expires FROM fentaris_counters WHERE key = ?`, hash[:]).Scan(&count, &expires)
			if err != nil || count != 2 || time.Until(time.UnixMilli(expires)) != life {
				t.Errorf("%q has counted %d until %s: %v", key, count, time.UnixMilli(expires), err)
			}
		}
	})
}

func TestTheFormatOfACatalogVersion(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		ctx, folder := t.Context(), t.TempDir()
		must(0, os.WriteFile(filepath.Join(folder, "main.hcl"), []byte(`user "a" {}`), 0o600))
		must(0, w.catalog.Follow(ctx, live.Folder{Dir: folder}))
		w.want("catalog-head", `newest = {"version":1}`)
		w.want("catalog", `000000000001 = {"gateway":{"listen":"127.0.0.1:4000","base_path":"/_fentaris/edge","tenant":"default","session_idle":"30m"},`+
			`"users":{"a":{}},"edge_control":{"max_devices":8,"max_concurrency":4,"max_deadline":"2m","max_selector_candidates":100,`+
			`"max_child_bytes":1000000,"max_aggregate_bytes":4000000},"audit":{"retain":"90d"}}`)

		second := must(w.catalog.Compile(ctx, &config.Sources{
			Files: map[string]string{"main.hcl": `variable "a" {}`, "b.hcl": `user "b" {}`},
			Vars:  map[string]string{"a": "1"}, EnvVars: map[string]string{"b": "2"},
			VarFiles: []config.VarFile{{Name: "prod.vars", Text: "\n"}}, Lock: new(`{"format_version":1,"mcps":{}}`),
		}))
		must(w.catalog.Apply(ctx, second, live.Change{Author: "alice", Commit: "abc123", Message: "why"}))
		w.want("catalog-head", `newest = {"version":2,"pinned":true}`)
		w.want("catalog-sources", `000000000001 = {"files":{"main.hcl":"user \"a\" {}"}}`,
			`000000000002 = {"files":{"b.hcl":"user \"b\" {}","main.hcl":"variable \"a\" {}"},"vars":{"a":"1"},"env_vars":{"b":"2"},`+
				`"var_files":[{"name":"prod.vars","text":"\n"}],"lock":"{\"format_version\":1,\"mcps\":{}}"}`)

		must(w.catalog.Apply(ctx, must(w.catalog.Recall(ctx, 1)), live.Change{Author: "bob"}))
		const (
			firstDigest  = `"digest":"sha256:22500cebfe66110e64340220011c9ea8324e16b44f81ccf00acbe8e7a2ec9a75","time":"2000-01-01T00:00:00Z"`
			secondDigest = `"digest":"sha256:a981ae6177ea734b00c4a7b42583a997ff489a12c834f934ab7f6e04e3dd4d7c","time":"2000-01-01T00:00:00Z"`
		)
		w.want("catalog-version",
			`000000000001 = {"version":1,`+firstDigest+`,"author":"gateway","origin":"folder"}`,
			`000000000002 = {"version":2,`+secondDigest+`,"author":"alice","origin":"apply","commit":"abc123","message":"why"}`,
			`000000000003 = {"version":3,`+firstDigest+`,"author":"bob","origin":"rollback","rollback_of":1}`)
	})
}

func TestTheFormatOfASelection(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		must(0, control.New(control.Options{DB: w.db}).Selections.Save(t.Context(),
			adapter.SelectionKey{Session: "ses_1", User: `a "b"`, Target: "builders"},
			adapter.Selection{DeviceID: "dev_1", ExpiresAt: time.Now().Add(15 * time.Minute).UTC()}))
		w.want("selection", `"ses_1" "a \"b\"" "builders" = {"device_id":"dev_1","expires_at":"2000-01-01T00:15:00Z"} for 15m0s`)
	})
}

func TestTheFormatOfALostGateway(t *testing.T) {
	pin(t, func(t *testing.T, w *written) {
		g := &Gateway{options: Options{Broker: sharedBroker{broker.NewMemory()}}}
		g.parts.DB, g.parts.Observer = w.db, w.observer
		must(0, g.joinCluster(t.Context()))
		defer g.node.Close()
		other := must(cluster.Start(t.Context(), cluster.Options{Broker: g.options.Broker}))
		expires := localTime(time.Minute)
		go other.Close()
		synctest.Wait()
		w.want("gateway_loss", fmt.Sprintf(`%s = {"expires":%q} for 1m0s`, other.ID(), expires))
		time.Sleep(time.Second) // It leaves.
	})
}

package account

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
)

// record is one person's account at one MCP. All but Encrypted is there so that nothing need be decrypted to judge it.
type record struct {
	User  string               `json:"user"`
	MCP   string               `json:"mcp"`
	Terms catalog.AccountTerms `json:"terms"`
	// Generation rises whenever the person connects, and with no refresh.
	Generation  int64     `json:"generation"`
	ConnectedAt time.Time `json:"connected_at"`
	// Fields names the values that they have given.
	Fields []string `json:"fields,omitempty"`
	// SignIn is the Generation in which they signed in, or zero.
	SignIn int64    `json:"sign_in,omitzero"`
	Scopes []string `json:"scopes,omitempty"`
	// Lapses is when the token of a sign-in that cannot be refreshed expires.
	Lapses time.Time `json:"lapses,omitzero"`
	standing
	Encrypted encryption.Text `json:"encrypted"`
}

// standing is what the provider and the server have made of an account since it was connected.
type standing struct {
	// Ended is the provider's word. Refused is the server's, which it may take back.
	Ended       bool `json:"ended,omitzero"`
	Refused     bool `json:"refused,omitzero"`
	NeedsScopes bool `json:"needs_scopes,omitzero"`
}

// secrets are what a record holds encrypted.
type secrets struct {
	// Destination is that of the launch for which they were given.
	Destination string             `json:"destination"`
	Values      map[string]string  `json:"values,omitempty"`
	Grant       *oauthclient.Grant `json:"grant,omitzero"`
}

func (r *record) id() ID { return ID{r.User, r.MCP} }

// aad keeps a ciphertext from opening for another person, another MCP or another address.
func aad(purpose string, id ID, terms catalog.AccountTerms) []byte {
	return fmt.Appendf(nil, "%s\x00%s\x00%s\x00%s\x00%s", purpose, id.User, id.MCP, terms.Address, terms.SignIn)
}

func (r *record) aad() []byte { return aad("account", r.id(), r.Terms) }

func (r *record) decrypt(keys *encryption.Keys) (*secrets, error) {
	return decrypt[secrets](keys, r.Encrypted, r.aad())
}

// encrypt puts secrets into the record, and says in the clear how they stand.
func (r *record) encrypt(keys *encryption.Keys, held *secrets) (err error) {
	r.Fields, r.Scopes, r.Lapses = slices.Sorted(maps.Keys(held.Values)), nil, time.Time{}
	if g := held.Grant; g != nil {
		r.Scopes, r.standing = g.Scopes, standing{Ended: g.Ended, Refused: g.Refused, NeedsScopes: len(g.Wanted) > 0}
		if g.RefreshToken == "" {
			r.Lapses = g.Expires
		}
	}
	r.Encrypted, err = encrypt(keys, held, r.aad())
	return err
}

func encrypt[T any](keys *encryption.Keys, value *T, aad []byte) (encryption.Text, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return encryption.Text{}, fmt.Errorf("a %T holds text that is not UTF-8", value) // The cause could quote it.
	}
	return keys.Encrypt(plain, aad)
}

func decrypt[T any](keys *encryption.Keys, text encryption.Text, aad []byte) (*T, error) {
	var value T
	if plain, err := keys.Decrypt(text, aad); err != nil || json.Unmarshal(plain, &value) != nil {
		return nil, cmp.Or(err, encryption.ErrUnreadable)
	}
	return &value, nil
}

// destination covers a url that a secret's value changes, which no catalog shows. A key in its query may be rotated.
func destination(launch catalog.Launch) string {
	launch.URL, _, _ = strings.Cut(launch.URL, "?")
	return fmt.Sprintf("%x", sha256.Sum256([]byte(launch.Destination())))
}

// Package idp knows identity providers: their keys, their dialects, and what their tokens and userinfo say of a person.
// It returns an Identity, and leaves to auth whether that person may act.
package idp

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that Providers work with.
type Options struct {
	DB       *records.DB
	Observer *observe.Observer
	// Catalog returns the one that is served, and Origin the public origin.
	Catalog func() *catalog.Catalog
	Origin  func() string
	// KeyPrefix begins the gateway's keys, of which a refusal tells.
	KeyPrefix string
}

// Providers are those that the oidc blocks name.
type Providers struct {
	Options
	groupsPlaces *records.Table[groupsRecord]

	mu sync.Mutex
	// issuers are by address. grouped says of each groups claim that was looked for whether any token has had it.
	issuers map[string]*issuer
	grouped map[groupsSource]bool
}

// New asks no provider anything until a token or a sign-in needs it.
func New(options Options) *Providers {
	return &Providers{
		Options: options, groupsPlaces: records.NewTable[groupsRecord](options.DB, "oidc_groups"),
		issuers: map[string]*issuer{}, grouped: map[groupsSource]bool{},
	}
}

// Identity is what an accepted token says.
type Identity struct {
	// Block names the oidc block that accepted it, which is Spec.
	Block string
	Spec  *catalog.OIDC

	User, Client    string
	Groups          []string
	Issued, Expires time.Time
	// Ungrouped is set when the token has no groups claim at all.
	Ungrouped bool
	// GroupsUnknown says why that may not mean that they are in none. Groups that are known of them must then stand.
	GroupsUnknown error
	// ForEndpoint is set when an access token names the very endpoint at which it was presented.
	ForEndpoint bool

	// person is the same in one person's ID tokens and access tokens, if the token tells.
	person    string
	isIDToken bool
}

// Refusal says why a token is not accepted. Any other error means that the gateway could not tell.
type Refusal struct {
	// Check is for the log, and the message for the caller.
	Check   string
	message string
	// Temporary is set when the fault is not the person's, and the same request may work once it is mended.
	Temporary bool
}

func (r *Refusal) Error() string { return r.message }

// Refuse returns a Refusal that asking again will not lift.
func Refuse(check, format string, args ...any) error {
	return &Refusal{Check: check, message: fmt.Sprintf(format, args...)}
}

// PutOff returns a temporary Refusal.
func PutOff(check, format string, args ...any) error {
	return &Refusal{Check: check, message: fmt.Sprintf(format, args...), Temporary: true}
}

func checkOf(err error) string {
	if refusal, is := errors.AsType[*Refusal](err); is {
		return refusal.Check
	}
	return ""
}

// ErrIssuerGone refuses what rests on an oidc block that has been removed, or names another issuer now.
var ErrIssuerGone = Refuse("issuer", "this gateway no longer accepts that identity provider: sign in again")

// AnyBlock reports whether an oidc block matches.
func AnyBlock(cat *catalog.Catalog, matches func(*catalog.OIDC) bool) bool {
	for _, spec := range cat.OIDC {
		if matches(spec) {
			return true
		}
	}
	return false
}

// UsesGroups reports whether any rule would miss the groups that a provider lists.
func UsesGroups(cat *catalog.Catalog) bool {
	for _, group := range cat.Groups {
		if len(group.Claims) > 0 {
			return true
		}
	}
	return false
}

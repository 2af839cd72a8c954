// Package consent holds what a device's owner has agreed to and supplied, and turns it into a launch.
package consent

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// remembered is how many recipes of one MCP a rollback can return to without asking.
const remembered = 8

// Record is the owner's word on one MCP.
type Record struct {
	MCP    string `json:"mcp"`
	Denied bool   `json:"denied,omitzero"`
	// Consents are the recipes agreed to, the one last in use first.
	Consents []Consent        `json:"consents,omitempty"`
	Values   map[string]Value `json:"values,omitempty"`
	// Newer keeps what a newer agent wrote.
	Newer jsontext.Value `json:",embed"`
}

// Consent is one recipe that the owner agreed to. The recipe stays as it was written, in case a newer agent wrote it.
type Consent struct {
	Digest string         `json:"digest"`
	Recipe jsontext.Value `json:"recipe"`
	At     time.Time      `json:"at"`
	// Automatic marks a consent that auto_consent gave.
	Automatic bool           `json:"automatic,omitzero"`
	Newer     jsontext.Value `json:",embed"`
}

// Value is what the owner supplied for a field.
type Value struct {
	Kind catalog.FieldKind `json:"kind"`
	// Values is empty for a secret.
	Values []string `json:"values,omitempty"`
	// Credential is a secret's name in the credential store. A new secret gets a new name.
	Credential string `json:"credential,omitzero"`
	// Reference is random, and is all that the gateway learns of a folder, a file or a secret.
	Reference string         `json:"reference,omitzero"`
	Newer     jsontext.Value `json:",embed"`
}

// Agreed reports whether the owner's consent to a recipe stands.
func (r Record) Agreed(digest string) bool {
	return !r.Denied && slices.ContainsFunc(r.Consents, func(c Consent) bool { return c.Digest == digest })
}

// Last returns the agreed recipe that was last in use.
func (r Record) Last() (catalog.Recipe, bool) {
	if len(r.Consents) == 0 {
		return catalog.Recipe{}, false
	}
	return r.Consents[0].recipe()
}

// Recipe returns the recipe that a standing consent is for.
func (r Record) Recipe(digest string) (catalog.Recipe, bool) {
	for _, consent := range r.Consents {
		if consent.Digest == digest && !r.Denied {
			return consent.recipe()
		}
	}
	return catalog.Recipe{}, false
}

// Fingerprint changes whenever a recipe would be launched with other values. It never leaves the device.
func (r Record) Fingerprint(recipe catalog.Recipe) string {
	sum := sha256.New()
	fmt.Fprint(sum, recipe.Digest())
	for _, name := range slices.Sorted(maps.Keys(recipe.Setup)) {
		fmt.Fprintf(sum, "%q%q", r.Values[name].Values, r.Values[name].Credential)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Grants maps each of a recipe's granted fields to its reference.
func (r Record) Grants(recipe catalog.Recipe) map[string]string {
	grants := map[string]string{}
	for name, field := range recipe.Setup {
		if value := r.Values[name]; value.Reference != "" && value.Kind == field.Kind {
			grants[name] = value.Reference
		}
	}
	return grants
}

// use puts an agreed recipe first, and reports whether it was elsewhere.
func (r *Record) use(digest string) bool {
	at := slices.IndexFunc(r.Consents, func(c Consent) bool { return c.Digest == digest })
	if at > 0 {
		r.Consents = slices.Concat(r.Consents[at:at+1], r.Consents[:at], r.Consents[at+1:])
	}
	return at > 0
}

// agree adds a consent, with the values that change.
//
// An earlier consent is forgotten when a folder, file or secret that its recipe uses changes: otherwise a gateway
// could roll back to a recipe that may write, and so write to a folder that was only ever granted for reading.
func (r *Record) agree(consent Consent, changed map[string]Value) {
	kept := []Consent{consent}
	for _, earlier := range r.Consents {
		if !r.Denied && earlier.Digest != consent.Digest && len(kept) < remembered && !r.invalidates(earlier, changed) {
			kept = append(kept, earlier)
		}
	}
	values := map[string]Value{}
	maps.Copy(values, r.Values)
	maps.Copy(values, changed)
	maps.DeleteFunc(values, func(name string, _ Value) bool {
		return !slices.ContainsFunc(kept, func(c Consent) bool {
			recipe, known := c.recipe()
			_, used := recipe.Setup[name]
			return used || !known
		})
	})
	r.Consents, r.Values, r.Denied = kept, values, false
}

func (r Record) invalidates(earlier Consent, changed map[string]Value) bool {
	recipe, known := earlier.recipe()
	for name, value := range changed {
		field, used := recipe.Setup[name]
		before := r.Values[name]
		same := before.Kind == value.Kind && before.Credential == value.Credential && slices.Equal(before.Values, value.Values)
		if !same && (!known || used && (isPath(field) || field.Kind == catalog.FieldSecret)) {
			return true
		}
	}
	return false
}

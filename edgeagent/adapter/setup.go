package adapter

import (
	"context"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// SetupProvider is how an agent talks to its owner during a setup. It is used by one setup at a time.
type SetupProvider interface {
	// Show presents what the owner is about to set up. It is always called first, and again, with Confirm, if an
	// answer gives the server more than was shown.
	Show(Review)
	// Confirm asks whether the server that was shown may run.
	Confirm(context.Context, Review) (bool, error)
	// Ask returns the values of one field. The agent checks them again.
	Ask(context.Context, Question) ([]string, error)
}

// Review is what an owner reads before consenting. Its text comes from the gateway: show it as text only.
type Review struct {
	MCP         string `json:"mcp"`
	Description string `json:"description,omitzero"`
	// Digest identifies the recipe, and is computed on this device.
	Digest string `json:"digest"`
	// Terms say in plain words all that the recipe runs and may touch.
	Terms []Term `json:"terms"`
	// Changes compares the terms with those of the last consent. It is empty when there was none.
	Changes []Change `json:"changes,omitempty"`
	// Fields are the names of the values that the owner supplies, in the order in which they are asked.
	Fields []string `json:"fields,omitempty"`
	// Warnings name what this device cannot enforce.
	Warnings []string `json:"warnings,omitempty"`
	// NeedsConsent is set when the owner has not agreed to this recipe, or has denied the MCP since.
	NeedsConsent bool `json:"needsConsent"`
	// NeedsSetup is set when consent or a value is missing or no longer good.
	NeedsSetup bool `json:"needsSetup"`
	Denied     bool `json:"denied,omitzero"`
}

// Term is one line of a review, such as "Runs" and the command.
type Term struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// Change is a term that differs from the last consent. Before is empty for a new term, and After for one that is gone.
type Change struct {
	Label  string `json:"label"`
	Before string `json:"before,omitzero"`
	After  string `json:"after,omitzero"`
}

// Question asks for one setup field.
type Question struct {
	MCP   string
	Name  string
	Field catalog.Field
	// Suggested is the present value or the default. For a secret it is empty.
	Suggested []string
	// Optional is set when an answer of no values keeps the present value or the default.
	Optional bool
	// Check returns one value as it would be stored, or says what is wrong with it. It is cheap enough for each keystroke.
	Check func(value string) (string, error)
}

package edgeagent

import (
	"context"
	"slices"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

const projectLabel = "Project folder"

// Reviews describes each MCP that the gateway has placed on this device, apart from any whose recipe is not the one
// that its digest names.
func (a *Agent) Reviews(ctx context.Context) ([]adapter.Review, error) {
	desired, err := a.desired(ctx)
	if err != nil {
		return nil, err
	}
	var reviews []adapter.Review
	for _, deployment := range desired.Deployments {
		record, err := a.admitter.Store.Get(deployment.MCP)
		if err != nil {
			return nil, err
		}
		if deployment.Verify() == nil {
			reviews = append(reviews, a.review(deployment, record, nil))
		}
	}
	return reviews, nil
}

// review describes a deployment as it would be with values that are not stored yet.
func (a *Agent) review(deployment edgeproto.Deployment, record consent.Record, values map[string][]string) adapter.Review {
	recipe := deployment.Recipe
	review := a.admitter.Store.Review(record, recipe)
	review.Description = deployment.Description
	for _, need := range install.NeedsOf(deployment.MCP, recipe) {
		a.reviewApproval(&review, need)
	}
	if recipe.SignsIn() {
		_, due, _ := a.admitter.SignInFor(deployment.MCP, recipe)
		review.NeedsSetup = review.NeedsSetup || due
	}
	add := func(label, text string) { review.Terms = append(review.Terms, adapter.Term{Label: label, Text: text}) }
	switch enforcement, unenforceable := a.admitter.Enforcement(), a.admitter.CheckSandbox(recipe); {
	case recipe.Stdio == nil:
	case unenforceable != nil:
		review.Warnings = append(review.Warnings, "it cannot run here: "+unenforceable.Error()+".")
	case install.IsContainer(recipe):
		add("Other files", "only its image's, enforced by the container engine")
	case !enforcement.Files:
		review.Warnings = append(review.Warnings, "these limits are "+enforcement.String()+". The server can touch all that you can.")
	default:
		for _, folder := range a.admitter.Projects(record, recipe, values) {
			add(projectLabel, "reads anything in "+folder+", where its script lies")
		}
		add("Other files", "only the system's and its own, "+enforcement.String())
		if !enforcement.Covers(recipe.Sandbox) {
			review.Warnings = append(review.Warnings, "the limit on the network is not enforced on this machine.")
		}
	}
	return review
}

// opensMore reports whether a review names a project that the one shown did not.
func opensMore(shown, review adapter.Review) bool {
	return slices.ContainsFunc(review.Terms, func(term adapter.Term) bool {
		return term.Label == projectLabel && !slices.Contains(shown.Terms, term)
	})
}

// present shows a review, and returns nil once it has the consent that it needs.
func (a *Agent) present(ctx context.Context, review adapter.Review, agreed bool) error {
	a.options.Setup.Show(review)
	if agreed || !review.NeedsConsent {
		return nil
	}
	agreed, err := a.options.Setup.Confirm(ctx, review)
	if err == nil && !agreed {
		return ErrDeclined
	}
	return err
}

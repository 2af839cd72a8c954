package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// ApprovalRequest approves one installation.
type ApprovalRequest struct {
	Name string
	// Agreed approves without asking.
	Agreed bool
	// Digest, if set, is that of the review that was agreed to. Any other recipe is refused.
	Digest string
	// Source is the folder or file for a grant source.
	Source string
	// Progress, if set, is told of each phase.
	Progress func(string)
}

// InstallationReviews describes one installation that the gateway desires or, for "", each. A review's MCP holds the
// installation's name.
func (a *Agent) InstallationReviews(ctx context.Context, name string) ([]adapter.Review, error) {
	desired, err := a.known(ctx, true)
	if err != nil {
		return nil, err
	}
	needs, err := a.needs(desired, name)
	reviews := make([]adapter.Review, len(needs))
	for i, need := range needs {
		reviews[i] = a.installationReview(need)
	}
	return reviews, err
}

func (a *Agent) installationReview(need install.Need) adapter.Review {
	review := adapter.Review{
		MCP: need.Name, Description: "an installation for " + need.MCP, Digest: need.Recipe.Digest(), Terms: install.Terms(need.Name, need.Recipe),
	}
	review.Changes = a.admitter.Installs.Upgrade(need.Name, need.Recipe)
	if enforcement := a.admitter.Enforcement(); !enforcement.Files && need.Recipe.Container == nil {
		review.Warnings = append(review.Warnings, "the sandbox is "+enforcement.String()+". What the installation runs can touch all that you can.")
	}
	a.reviewApproval(&review, need)
	return review
}

// reviewApproval makes a review ask for what an installation lacks.
func (a *Agent) reviewApproval(review *adapter.Review, need install.Need) {
	status := a.admitter.Installs.Status(need.Name, need.Recipe)
	review.NeedsConsent = review.NeedsConsent || !status.Approved
	review.NeedsSetup = review.NeedsSetup || status.Serving == ""
	review.Denied = review.Denied || status.State == adapter.InstallDenied || status.State == adapter.InstallRevoked
	if status.Source != "" {
		review.Terms = append(review.Terms, adapter.Term{Label: need.Name + ": chosen", Text: status.Source})
	}
}

// ApproveInstallation shows an installation to the owner, records their approval of its digest and installs it.
func (a *Agent) ApproveInstallation(ctx context.Context, request ApprovalRequest) (Installation, error) {
	need, err := a.need(ctx, request.Name, true)
	if err != nil {
		return Installation{}, err
	}
	review := a.installationReview(need)
	if request.Digest != "" && request.Digest != review.Digest {
		return Installation{}, fmt.Errorf("%s has changed since it was reviewed: review it again", need.Name)
	}
	if err := a.admitter.Installs.Check(need.Name, need.Recipe); err != nil {
		return Installation{}, fmt.Errorf("%s cannot be installed here: %w", need.Name, err)
	}
	if err := a.present(ctx, review, request.Agreed); err != nil {
		return Installation{}, err
	}
	if err := a.approve(ctx, need, request.Source); err != nil {
		return Installation{}, err
	}
	return a.afterInstalling(ctx, need, a.installApproved(ctx, need, request.Progress))
}

// approve records an approval, asking for a grant source if none is given or known.
func (a *Agent) approve(ctx context.Context, need install.Need, source string) error {
	status := a.admitter.Installs.Status(need.Name, need.Recipe)
	if source == "" && status.Source == "" && install.NeedsGrant(need.Recipe) {
		answer, err := a.options.Setup.Ask(ctx, adapter.Question{
			MCP: need.MCP, Name: sourceField(need), Check: a.checkSource,
			Field: catalog.Field{Kind: catalog.FieldFolder, Access: catalog.Read, Description: need.Recipe.Custom.Grant.Description},
		})
		if err != nil {
			return fmt.Errorf("%w (with `installation approve`, pass --source PATH)", err)
		}
		if len(answer) != 1 {
			return errors.New("the source is one folder or file")
		}
		source = answer[0]
	}
	if source != "" {
		var err error
		if source, err = a.checkSource(source); err != nil {
			return fmt.Errorf("the source of %s will not do: %w", need.Name, err)
		}
	} else if status.Approved {
		return nil
	}
	return a.admitter.Installs.Approve(ctx, need.Name, need.Recipe, source)
}

func (a *Agent) checkSource(path string) (string, error) {
	if file, err := a.admitter.Store.Check(catalog.Field{Kind: catalog.FieldFile, Access: catalog.Read}, path); err == nil {
		return file, nil
	}
	return a.admitter.Store.Check(catalog.Field{Kind: catalog.FieldFolder, Access: catalog.Read}, path)
}

// installApproved also tries again after a failure, since the owner has just asked for it.
func (a *Agent) installApproved(ctx context.Context, need install.Need, progress func(string)) error {
	return a.install(ctx, need, a.admitter.Installs.Status(need.Name, need.Recipe).State == adapter.InstallFailed, progress)
}

// sourceField is the name under which a setup takes an installation's grant source. No setup field has a dot.
func sourceField(need install.Need) string { return need.Name + ".source" }

// withoutSources returns a request's values apart from those for installations.
func withoutSources(request SetupRequest, needs []install.Need) SetupRequest {
	request.Values = maps.Clone(request.Values)
	for _, need := range needs {
		if install.NeedsGrant(need.Recipe) && len(request.Values[sourceField(need)]) == 1 {
			delete(request.Values, sourceField(need))
		}
	}
	return request
}

// agreeAndInstall is the part of a setup that changes things. An approval alone starts nothing, so it comes first.
func (a *Agent) agreeAndInstall(ctx context.Context, request SetupRequest, deployment edgeproto.Deployment, values map[string][]string) error {
	needs := install.NeedsOf(deployment.MCP, deployment.Recipe)
	for _, need := range needs {
		var source string
		if given := request.Values[sourceField(need)]; len(given) == 1 {
			source = given[0]
		}
		if err := a.approve(ctx, need, source); err != nil {
			return err
		}
	}
	if err := a.admitter.Store.Agree(ctx, request.MCP, deployment.Recipe, values); err != nil {
		return err
	}
	for _, need := range needs {
		if err := a.installApproved(ctx, need, request.Progress); err != nil {
			return fmt.Errorf("your answers are saved, but %w", a.thenReload(ctx, err))
		}
	}
	return nil
}

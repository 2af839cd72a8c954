package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/install"
	"github.com/fentaris/fentaris-go/edgeagent/internal/prompt"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
)

// The ways in which an owner ends a setup: by saying no, or by leaving the terminal's questions.
var (
	ErrDeclined  = errors.New("not agreed: nothing was changed")
	ErrCancelled = prompt.ErrCancelled
)

// SetupRequest sets up one MCP.
type SetupRequest struct {
	MCP string
	// Values are taken without asking. Only a field of several folders has more than one.
	Values map[string][]string
	// Agreed gives consent without asking. The owner is then asked only for values that have no default and are missing.
	Agreed bool
	// Digest, if set, is that of the review that was agreed to. Setup refuses any other recipe.
	Digest string
	// Progress, if set, is told of each phase of an installation.
	Progress func(string)

	// ShowSignIn gets the address at which the owner signs in to the MCP's provider. Setup then waits for the browser
	// to return to 127.0.0.1: to CallbackPort, or else to the port last given for this MCP, or else to a free one.
	ShowSignIn   func(address string)
	CallbackPort int
	// SignInAgain replaces a sign-in that still works.
	SignInAgain bool
}

// Setup shows an MCP to the owner, and records their consent and values, all or nothing. It then has them sign
// in, where that is due. With an agent running, it returns when the deployment is ready, or with an error that says why it is not.
func (a *Agent) Setup(ctx context.Context, request SetupRequest) (Deployment, error) {
	desired, err := a.desired(ctx)
	if err != nil {
		return Deployment{}, err
	}
	deployment, err := find(desired, request.MCP)
	if err != nil {
		return Deployment{}, err
	}
	if request.Digest != "" && request.Digest != deployment.Digest {
		return Deployment{}, fmt.Errorf("%s has changed since it was reviewed: review it again", request.MCP)
	}
	if blocked := a.admitter.Assess(deployment); blocked != nil && blocked.Readiness == edgeproto.Rejected {
		return newDeployment(request.MCP, blocked), fault.New(fault.Protocol, "%s", blocked.Detail)
	}
	if err := a.admitter.Allows(request.MCP, deployment.Recipe); err != nil {
		return Deployment{}, fmt.Errorf("%s cannot run here: %w", request.MCP, err)
	}
	if request.SignInAgain && !deployment.Recipe.SignsIn() {
		return Deployment{}, fmt.Errorf("no one signs in to %s: to change its values, run `fentaris edge setup %[1]s`", request.MCP)
	}
	values, err := a.checkValues(withoutSources(request, install.NeedsOf(request.MCP, deployment.Recipe)), deployment.Recipe)
	if err != nil {
		return Deployment{}, err
	}
	record, err := a.admitter.Store.Get(request.MCP)
	if err != nil {
		return Deployment{}, err
	}
	review := a.review(deployment, record, values)
	if err := a.present(ctx, review, request.Agreed); err != nil {
		return Deployment{}, err
	}
	if err := a.askValues(ctx, request, deployment.Recipe, record, values); err != nil {
		return Deployment{}, err
	}
	// An answer may name a script, and so open a project that the owner has not been shown.
	if answered := a.review(deployment, record, values); opensMore(review, answered) {
		answered.NeedsConsent = true
		if err := a.present(ctx, answered, request.Agreed); err != nil {
			return Deployment{}, err
		}
	}
	if err := a.agreeAndInstall(ctx, request, deployment, values); err != nil {
		return Deployment{}, err
	}
	if err := a.signIn(ctx, request, deployment); err != nil {
		return newDeployment(request.MCP, a.admitter.Assess(deployment)), err
	}
	return a.settle(ctx, deployment)
}

// checkValues refuses a wrong preset before the owner is asked anything.
func (a *Agent) checkValues(request SetupRequest, recipe catalog.Recipe) (map[string][]string, error) {
	values := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(request.Values)) {
		field, known := recipe.Setup[name]
		if !known {
			return nil, fault.New(fault.InputInvalid, "%s has no field %q: it has %s.", request.MCP, name, listed(consent.Fields(recipe)))
		}
		var err error
		if values[name], err = a.admitter.Store.CheckAll(field, request.Values[name]); err != nil {
			return nil, invalid(request.MCP, name, field, err)
		}
	}
	return values, nil
}

// askValues adds the answers to values.
func (a *Agent) askValues(ctx context.Context, request SetupRequest, recipe catalog.Recipe, record consent.Record, values map[string][]string) error {
	store := a.admitter.Store
	for _, name := range consent.Fields(recipe) {
		field := recipe.Setup[name]
		current, missing := store.Current(record, name, field)
		if values[name] != nil || missing == nil && request.Agreed {
			continue
		}
		question := adapter.Question{
			MCP: request.MCP, Name: name, Field: field, Optional: missing == nil,
			Check: func(value string) (string, error) { return store.Check(field, value) },
		}
		if field.Kind != catalog.FieldSecret {
			question.Suggested = current
		}
		answer, err := a.options.Setup.Ask(ctx, question)
		if err != nil {
			return err
		}
		if len(answer) == 0 && question.Optional {
			continue
		}
		if values[name], err = store.CheckAll(field, answer); err != nil {
			return invalid(request.MCP, name, field, err)
		}
	}
	return nil
}

func invalid(mcp, name string, field catalog.Field, cause error) error {
	code := fault.InputInvalid
	if field.Kind == catalog.FieldFolder || field.Kind == catalog.FieldFile {
		code = fault.Grant
	}
	return fault.New(code, "the value for the %s %q of %s will not do: %v.", field.Kind, name, mcp, cause).With(fault.Details{MCP: mcp, Field: name})
}

// settle tells the running agent of a setup, and returns how the deployment then stands.
func (a *Agent) settle(ctx context.Context, desired edgeproto.Deployment) (Deployment, error) {
	now, err := a.ask(ctx, command{Verb: verbSettle, MCP: desired.MCP})
	if errors.Is(err, control.ErrNoAgent) {
		now.Deployments = []Deployment{newDeployment(desired.MCP, a.admitter.Assess(desired))}
	} else if err != nil {
		return Deployment{}, fmt.Errorf("your answers are saved, but %w", err)
	}
	for _, deployment := range now.Deployments {
		switch {
		case deployment.MCP != desired.MCP:
		case deployment.Readiness == string(edgeproto.Ready):
			return deployment, nil
		default:
			return deployment, errors.New(strings.TrimSpace(fmt.Sprintf("your answers are saved, but %s is not ready (%s): %s\n%s",
				desired.MCP, deployment.Readiness, deployment.Detail, deployment.Next)))
		}
	}
	return Deployment{}, fmt.Errorf("your answers are saved, but the gateway no longer places %s on this device", desired.MCP)
}

// Deny stops an MCP's servers, ends its sign-in, and refuses it until the next Setup. It needs neither the gateway nor a
// running agent.
func (a *Agent) Deny(ctx context.Context, mcp string) error {
	if _, err := a.identity.Enrolment(); err != nil {
		return err
	}
	_, unknown := find(supervisor.LoadDesired(a.options.StateDir), mcp)
	record, err := a.admitter.Store.Update(ctx, mcp, func(record *consent.Record) bool {
		// A name that means nothing here is more likely a slip than a wish, and must not look like a success.
		record.Denied = record.Denied || unknown == nil || len(record.Consents) > 0
		return record.Denied
	})
	if err != nil {
		return err
	}
	if !record.Denied {
		return unknown
	}
	_, unheard := a.ask(ctx, command{Verb: verbReload, MCP: mcp})
	if err = a.admitter.Accounts.Forget(ctx, mcp); err != nil {
		err = fmt.Errorf("%s can no longer start, but its tokens are still stored: deny it again: %w", mcp, err)
	}
	if unheard != nil && !errors.Is(unheard, control.ErrNoAgent) {
		return errors.Join(err, fmt.Errorf("%s can no longer start, but its servers may still be running: stop the agent: %w", mcp, unheard))
	}
	return err
}

func namesOf(desired supervisor.Desired) (names []string) {
	for _, deployment := range desired.Deployments {
		names = append(names, deployment.MCP)
	}
	return names
}

func find(desired supervisor.Desired, mcp string) (edgeproto.Deployment, error) {
	names := namesOf(desired)
	if i := slices.Index(names, mcp); i >= 0 {
		return desired.Deployments[i], nil
	}
	return edgeproto.Deployment{}, fmt.Errorf("the gateway has not placed %q on this device: it has placed %s", mcp, listed(names))
}

func listed(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

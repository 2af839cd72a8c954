package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/fentaris/fentaris-go/edgeagent/internal/account"
	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/link"
	"github.com/fentaris/fentaris-go/edgeagent/internal/prompt"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/netguard"
)

// ErrNotSignedIn is what a Setup with no ShowSignIn returns once all is saved but the sign-in.
var ErrNotSignedIn = errors.New("the device's owner has yet to sign in")

// signIn has the owner sign in to an MCP that is agreed to, if that is due or wished for.
func (a *Agent) signIn(ctx context.Context, request SetupRequest, deployment edgeproto.Deployment) error {
	if !deployment.Recipe.SignsIn() {
		return nil
	}
	server, due, blocked := a.admitter.SignInFor(request.MCP, deployment.Recipe)
	if blocked != nil || !due && !request.SignInAgain {
		return nil // The readiness will name an obstacle.
	}
	// A changed value must not wait for the browser to take effect.
	if _, err := a.ask(ctx, command{Verb: verbReload, MCP: request.MCP}); err != nil && !errors.Is(err, control.ErrNoAgent) {
		return fmt.Errorf("your answers are saved, but %w", err)
	}
	if request.ShowSignIn == nil {
		return fmt.Errorf("your answers are saved, but %w to %s", ErrNotSignedIn, request.MCP)
	}
	browser := account.Browser{Port: request.CallbackPort, Show: request.ShowSignIn}
	if terminal, ok := a.options.Setup.(*prompt.Terminal); ok {
		browser.Paste = terminal.AskAddress
	}
	switch err := a.admitter.Accounts.SignIn(ctx, server, browser); {
	case err == nil:
		return nil
	case errors.Is(err, ErrCancelled) || ctx.Err() != nil:
		return signInLeft(request.MCP)
	case !due:
		return fmt.Errorf("your earlier sign-in stays, since this one failed: %w", err)
	default:
		return fmt.Errorf("your answers are saved, but the sign-in failed: %w\nTo try again, run `fentaris edge setup %s`", err, request.MCP)
	}
}

// signInLeft is ErrCancelled for an MCP whose consent has been saved.
type signInLeft string

func (mcp signInLeft) Error() string {
	return fmt.Sprintf("your answers are saved, but the sign-in was cancelled: to finish, run `fentaris edge setup %s`", string(mcp))
}

func (signInLeft) Unwrap() error { return ErrCancelled }

// providerGuard reaches providers as the agent reaches all else: through the adapter, or trusting the device's own authorities.
func (a *Agent) providerGuard() netguard.Guard {
	if a.options.Connection != nil {
		return netguard.Guard{Through: a.options.Connection}
	}
	authorities, _ := os.ReadFile(a.path(authoritiesFile)) // Without them, the system's are trusted.
	transport, err := link.Transport(authorities)
	if err != nil {
		return netguard.Guard{}
	}
	return netguard.Guard{TLS: transport.TLSClientConfig}
}

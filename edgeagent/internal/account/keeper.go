package account

import (
	"context"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Host is the running agent.
type Host struct {
	// Changed hears that an account's Standing may have.
	Changed func()
	// Go runs a task that the agent waits for when it stops. It reports false if the agent is stopping.
	Go func(task func()) bool
}

// Tokens returns those of the sign-in with this ID, and never those of a later one, or else the client's own.
func (s Store) Tokens(server Server, id string, host Host) upstream.TokenSource {
	if server.OAuth.Flow == catalog.FlowClientCredentials {
		return s.client(server).ClientCredentials()
	}
	return s.client(server).Source(&keeper{entry: s.entry(server.MCP), server: server, id: id, host: host})
}

// Advice is how a call's failure ends when a sign-in would mend it.
func Advice(mcp string) string { return ". On the device, run `fentaris edge setup " + mcp + "`." }

// keeper implements oauthclient.Keeper for one sign-in.
type keeper struct {
	entry  entry
	server Server
	id     string
	host   Host
	grant  atomic.Pointer[oauthclient.Grant]
}

// Load reads the credential store only the first time.
func (k *keeper) Load() (*oauthclient.Grant, error) {
	if grant := k.grant.Load(); grant != nil {
		return grant, nil
	}
	grant, unlock, err := k.Lock(context.Background())
	if err == nil {
		unlock()
	}
	return grant, err
}

// Lock fails with a fault, so that the cause reaches the caller: that is the owner, who can unlock the keyring.
func (k *keeper) Lock(ctx context.Context) (*oauthclient.Grant, func(), error) {
	r, unlock, err := k.entry.lock(ctx)
	if err != nil {
		return nil, nil, fault.From(err, fault.Workload)
	}
	grant, err := k.read(r)
	if err != nil {
		unlock()
		return nil, nil, fault.From(err, fault.Workload)
	}
	k.grant.Store(grant)
	return grant, unlock, nil
}

func (k *keeper) read(r record) (*oauthclient.Grant, error) {
	if err := k.check(r); err != nil {
		return nil, err
	}
	held, err := k.entry.read(r)
	if err != nil || held.Grant != nil {
		return held.Grant, err
	}
	r.SignIn.Ended = true
	_ = k.entry.save(r) // If that fails, the next call finds the same.
	return nil, k.Required("the tokens are no longer in the device's keyring")
}

func (k *keeper) check(r record) error {
	if r.SignIn.ID != k.id || r.SignIn.Terms != k.server.terms() {
		return k.Required("the sign-in was replaced or ended while the call was on its way, so try again first")
	}
	return nil
}

func (k *keeper) Save(_ context.Context, grant *oauthclient.Grant) error {
	r, err := k.entry.load()
	if err == nil {
		err = k.check(r)
	}
	if err == nil {
		err = k.entry.write(r, k.server, grant)
	}
	if err == nil {
		k.grant.Store(grant)
		k.host.Changed()
	}
	return err
}

func (k *keeper) Required(why string) *fault.Error {
	k.host.Changed()
	return fault.New(fault.AccountRequired, "%s: %s%s", k.server.MCP, why, Advice(k.server.MCP)).With(fault.Details{MCP: k.server.MCP, Reason: "sign_in"})
}

func (k *keeper) Go(task func()) bool { return k.host.Go(task) }

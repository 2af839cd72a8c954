package edgeagent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/identity"
	"github.com/fentaris/fentaris-go/edgeagent/internal/link"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

const authoritiesFile = "ca.pem"

// JoinRequest asks a gateway to enrol this device.
type JoinRequest struct {
	// URL is the gateway's address: https, unless it is on this machine.
	URL               string
	Name, Description string
	Tags              []string
	// Token is a join token. Without one, ShowCode gets a code, and Join waits until someone approves it.
	Token    string
	ShowCode func(Code)
	// Authorities are PEM certificates to trust from now on, besides the system's.
	Authorities []byte
}

// Code is what a person needs to approve a waiting device.
type Code struct {
	Code string
	// URL is the page on which to type it.
	URL string
	// Fingerprint is that of this device's key, which the approver sees too.
	Fingerprint string
	ExpiresIn   time.Duration
}

// Enrolment is a device's place at its gateway.
type Enrolment struct {
	Name        string   `json:"name"`
	Gateway     string   `json:"gateway"`
	Owner       string   `json:"owner,omitzero"`
	Pools       []string `json:"pools,omitempty"`
	Fingerprint string   `json:"fingerprint"`
	// Unchanged is set by a Join that found the device enrolled already.
	Unchanged bool `json:"unchanged,omitzero"`
}

func publicEnrolment(e identity.Enrolment) Enrolment {
	return Enrolment{Name: e.Name, Gateway: e.Gateway, Owner: e.Owner, Pools: e.Pools, Fingerprint: e.Fingerprint}
}

// Join enrols the device. Repeating it changes nothing.
func (a *Agent) Join(ctx context.Context, request JoinRequest) (Enrolment, error) {
	if request.Token == "" && request.ShowCode == nil {
		return Enrolment{}, errors.New("a join needs a token, or a way to show the code")
	}
	client, err := a.httpClient(request.Authorities)
	if err = errors.Join(err, a.secureFolder()); err != nil {
		return Enrolment{}, err
	}
	defer client.CloseIdleConnections()
	unlock, err := statefile.Lock(ctx, a.path("join.lock"), time.Second)
	if err != nil {
		return Enrolment{}, err
	}
	defer unlock()
	enrolment, already, err := a.identity.Join(ctx, identity.Application{
		URL: request.URL, Token: request.Token, HTTP: client, Reset: func() error { return a.stopAndErase(ctx) },
		Profile: edgeproto.Profile{Name: request.Name, Description: request.Description, Tags: request.Tags, Platform: a.facts().Platform},
		Show: func(waiting edgeproto.Authorization, fingerprint string) {
			request.ShowCode(Code{
				Code: edgeproto.Detail(waiting.UserCode, 32), URL: edgeproto.Detail(waiting.VerificationURL, edgeproto.MaxDetail),
				Fingerprint: fingerprint, ExpiresIn: waiting.ExpiresIn.Duration(),
			})
		},
	})
	if err != nil {
		return Enrolment{}, explained{err}
	}
	if len(request.Authorities) > 0 {
		err = statefile.Write(a.path(authoritiesFile), request.Authorities)
	}
	joined := publicEnrolment(enrolment)
	joined.Unchanged = already
	return joined, err
}

// Leave ends the enrolment at the gateway, stops the agent, and erases the key, every consent and every value. With
// force it does the local part even when the gateway cannot be told.
func (a *Agent) Leave(ctx context.Context, force bool) error {
	device, err := a.device()
	if errors.Is(err, ErrNotEnrolled) {
		return err
	}
	if err == nil {
		defer device.Client.HTTP.CloseIdleConnections()
		err = device.Client.Revoke(ctx)
	}
	if err != nil && !force && !ended(err) {
		return fmt.Errorf("the gateway could not be told, so nothing was changed (--force leaves all the same): %w", explained{err})
	}
	if err := a.stopAndErase(ctx); err != nil {
		return err
	}
	return errors.Join(a.identity.Forget(false), statefile.Remove(a.path(authoritiesFile)))
}

// ended reports whether the gateway holds no enrolment for this device.
func ended(err error) bool {
	return errors.Is(err, ErrRevoked) || edgeproto.Refused(err, edgeproto.ReasonRevoked) || edgeproto.Refused(err, edgeproto.ReasonUnknownDevice)
}

func (a *Agent) stopAndErase(ctx context.Context) error {
	_, _ = control.Ask[command, live](ctx, a.options.StateDir, command{Verb: verbStop}) // The lock tells whether it has stopped.
	unlock, err := statefile.Lock(ctx, a.path(runLock), 30*time.Second)
	if err != nil {
		return fmt.Errorf("stop the running agent: %w", err)
	}
	defer unlock()
	return a.erase()
}

// erase drops all that belonged to an enrolment, apart from the identity. The caller holds the run lock.
func (a *Agent) erase() error {
	ctx := context.Background()
	return errors.Join(a.admitter.Accounts.Clear(ctx), a.admitter.Store.Clear(),
		supervisor.Erase(a.options.StateDir), link.Erase(a.options.StateDir), a.admitter.Installs.Clear(ctx))
}

// httpClient trusts the given authorities, or else those that an earlier join saved.
func (a *Agent) httpClient(authorities []byte) (*http.Client, error) {
	if a.options.Connection != nil {
		return &http.Client{Transport: a.options.Connection}, nil
	}
	if len(authorities) == 0 {
		var err error
		if authorities, err = os.ReadFile(a.path(authoritiesFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	transport, err := link.Transport(authorities)
	return &http.Client{Transport: transport}, err
}

func (a *Agent) device() (*identity.Device, error) {
	client, err := a.httpClient(nil)
	if err != nil {
		return nil, err
	}
	return a.identity.Open(client)
}

// explained is a failure to reach the gateway, worded for the owner.
type explained struct{ cause error }

func (e explained) Error() string { return link.Explain(e.cause) }
func (e explained) Unwrap() error { return e.cause }

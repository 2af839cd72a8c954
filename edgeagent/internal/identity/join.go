package identity

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// Application is a request to join.
type Application struct {
	URL     string
	Profile edgeproto.Profile
	// Token is a join token. Without one, Show gets a code that a person must approve.
	Token string
	Show  func(authorization edgeproto.Authorization, fingerprint string)
	HTTP  *http.Client
	// Reset is called before a new key is made, to drop what was agreed under an earlier enrolment.
	Reset func() error
}

// Join enrols the device. It reports whether it was enrolled already, in which case nothing changes.
func (f Folder) Join(ctx context.Context, application Application) (enrolment Enrolment, already bool, err error) {
	if err := errors.Join(edgeproto.CheckURL(application.URL), application.Profile.Validate()); err != nil {
		return Enrolment{}, false, err
	}
	address, _ := url.Parse(application.URL)
	gateway := strings.ToLower(address.Scheme + "://" + address.Host)
	present, err := f.Enrolment()
	enrolled := err == nil
	if enrolled && present.Gateway != gateway {
		return Enrolment{}, false, fmt.Errorf("this device has joined %s: run `fentaris edge leave` first, or set FENTARIS_EDGE_STATE_DIR to another folder", present.Gateway)
	}
	client := &edgeproto.Client{HTTP: application.HTTP}
	if err := client.Discover(ctx, gateway); err != nil {
		return Enrolment{}, false, err
	}
	granted, already, err := f.resume(ctx, client, gateway)
	if err == nil && !already {
		granted, err = f.enrol(ctx, client, gateway, application)
	}
	if edgeproto.Refused(err, edgeproto.ReasonNameConflict) {
		err = fault.New(fault.NameConflict, "another device is called %q: choose another --name.", application.Profile.Name)
	}
	if err != nil {
		return Enrolment{}, false, err
	}
	enrolment = Enrolment{
		Gateway: gateway, BaseURL: client.BaseURL, Name: granted.Name, Owner: granted.Owner, Pools: granted.Pools,
		Fingerprint: edgeproto.Fingerprint(client.Key.Public().(ed25519.PublicKey)),
	}
	if err := errors.Join(f.Credentials.Set(tokenName, []byte(granted.Tokens.Refresh)), statefile.Save(EnrolmentPath(f.Dir), enrolment)); err != nil {
		return Enrolment{}, false, fmt.Errorf("the gateway enrolled this device, but that could not be saved: mend this and join again: %w", err)
	}
	return enrolment, already && enrolled, statefile.Remove(f.revokedPath())
}

// resume asks whether the gateway knows the key that the folder has: from an earlier join, or one whose reply was lost.
func (f Folder) resume(ctx context.Context, client *edgeproto.Client, gateway string) (granted edgeproto.Enrolment, known bool, err error) {
	if client.Key, err = f.key(gateway); errors.Is(err, adapter.ErrNoCredential) {
		return granted, false, nil
	} else if err != nil {
		return granted, false, err
	}
	granted, err = client.Enrol(ctx, edgeproto.EnrolRequest{})
	if refusal, ok := errors.AsType[*edgeproto.Refusal](err); ok {
		switch refusal.Reason {
		case edgeproto.ReasonRevoked, edgeproto.ReasonUnknownDevice, edgeproto.ReasonBadRequest, edgeproto.ReasonBadToken, edgeproto.ReasonExpired:
			return granted, false, nil
		}
	}
	return granted, err == nil, err
}

// enrol saves a new key before the gateway hears of it, so that no crash leaves an enrolment without its key.
func (f Folder) enrol(ctx context.Context, client *edgeproto.Client, gateway string, application Application) (granted edgeproto.Enrolment, err error) {
	if err := errors.Join(application.Reset(), statefile.Remove(EnrolmentPath(f.Dir))); err != nil {
		return granted, err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return granted, err
	}
	stored, err := json.Marshal(storedKey{gateway, private.Seed()})
	if err == nil {
		err = f.Credentials.Set(keyName, stored)
	}
	if err != nil {
		return granted, fmt.Errorf("save this device's key: %w", err)
	}
	client.Key = private
	if application.Token != "" {
		return client.Enrol(ctx, edgeproto.EnrolRequest{JoinToken: application.Token, Profile: application.Profile})
	}
	authorization, err := client.Authorize(ctx, application.Profile)
	if err != nil {
		return granted, err
	}
	application.Show(authorization, edgeproto.Fingerprint(public))
	if err := awaitApproval(ctx, client, authorization); err != nil {
		return granted, err
	}
	return client.Enrol(ctx, edgeproto.EnrolRequest{DeviceCode: authorization.DeviceCode})
}

// awaitApproval polls through network faults and a gateway's restart, until the code expires.
func awaitApproval(ctx context.Context, client *edgeproto.Client, authorization edgeproto.Authorization) error {
	expired := time.After(min(authorization.ExpiresIn.Duration(), time.Hour))
	interval := max(authorization.Interval.Duration(), 50*time.Millisecond)
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return errors.New("cancelled: this device has not joined")
		case <-expired:
			return errors.New("the code expired before anyone approved it: join again")
		case <-time.After(pause):
		}
		approved, err := client.Poll(ctx, authorization.DeviceCode)
		refusal, refused := errors.AsType[*edgeproto.Refusal](err)
		switch pause = interval; {
		case approved:
			return nil
		case refused && (refusal.Reason == edgeproto.ReasonBusy || refusal.Reason == edgeproto.ReasonUnavailable):
			pause = max(2*interval, refusal.RetryAfter.Duration())
		case refused:
			return err
		}
	}
}

// Package identity is who a device is to its gateway: its key, its enrolment and its tokens.
package identity

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// The names in the credential store.
const (
	keyName   = "device-key"
	tokenName = "refresh-token"
)

// The reasons why a state folder has no identity.
var (
	ErrNotEnrolled = errors.New("this device has not joined a gateway: run `fentaris edge join URL --name NAME`")
	ErrRevoked     = errors.New("this device has been revoked: to enrol it again, run `fentaris edge join URL --name NAME`")
)

// Enrolment is what a device remembers of its place. It holds no secret.
type Enrolment struct {
	// Gateway is the origin that was joined, and BaseURL where its device routes are.
	Gateway     string   `json:"gateway"`
	BaseURL     string   `json:"baseUrl"`
	Name        string   `json:"name"`
	Owner       string   `json:"owner,omitzero"`
	Pools       []string `json:"pools,omitempty"`
	Fingerprint string   `json:"fingerprint"`
}

// storedKey ties a key to one gateway, so that no other ever gets a signature that it could pass on.
type storedKey struct {
	Gateway string `json:"gateway"`
	Seed    []byte `json:"seed"`
}

// Folder is the identity kept in one state folder.
type Folder struct {
	Dir         string
	Credentials adapter.Credentials
}

// EnrolmentPath is the file that exists exactly while the device is enrolled.
func EnrolmentPath(stateDir string) string { return filepath.Join(stateDir, "enrolment.json") }

func (f Folder) revokedPath() string { return filepath.Join(f.Dir, "revoked.json") }

// Enrolment returns the device's enrolment. With ErrRevoked it returns the one that ended.
func (f Folder) Enrolment() (Enrolment, error) {
	if enrolment, err := statefile.Load[Enrolment](EnrolmentPath(f.Dir)); err != nil || enrolment.BaseURL != "" {
		return enrolment, err
	}
	if ended, _ := statefile.Load[Enrolment](f.revokedPath()); ended.BaseURL != "" {
		return ended, ErrRevoked
	}
	return Enrolment{}, ErrNotEnrolled
}

func (f Folder) key(gateway string) (ed25519.PrivateKey, error) {
	data, err := f.Credentials.Get(keyName)
	if err != nil {
		return nil, err
	}
	var stored storedKey
	if json.Unmarshal(data, &stored) != nil || len(stored.Seed) != ed25519.SeedSize || stored.Gateway != gateway {
		return nil, adapter.ErrNoCredential
	}
	return ed25519.NewKeyFromSeed(stored.Seed), nil
}

// Forget removes the identity. If it was revoked, a note of that stays, for `status`.
func (f Folder) Forget(revoked bool) error {
	var noted error
	if enrolment, err := f.Enrolment(); revoked && err == nil {
		noted = statefile.Save(f.revokedPath(), enrolment)
	} else if !revoked {
		noted = statefile.Remove(f.revokedPath())
	}
	return errors.Join(noted, statefile.Remove(EnrolmentPath(f.Dir)), f.Credentials.Delete(tokenName), f.Credentials.Delete(keyName))
}

// Device is an enrolled device, ready to talk to its gateway.
type Device struct {
	Enrolment
	Client *edgeproto.Client

	credentials adapter.Credentials
	mu          sync.Mutex
	tokens      edgeproto.Tokens
	expires     time.Time
}

// Open returns the enrolled device.
func (f Folder) Open(client *http.Client) (*Device, error) {
	enrolment, err := f.Enrolment()
	if err != nil {
		return nil, err
	}
	key, err := f.key(enrolment.Gateway)
	if errors.Is(err, adapter.ErrNoCredential) {
		return nil, errors.New("this device's key is missing or damaged: run `fentaris edge leave --force --yes`, and join again")
	}
	if err != nil {
		return nil, fmt.Errorf("read this device's key: %w", err)
	}
	refresh, _ := f.Credentials.Get(tokenName) // Without it, the key alone gets new tokens.
	return &Device{
		Enrolment: enrolment, Client: &edgeproto.Client{HTTP: client, BaseURL: enrolment.BaseURL, Key: key},
		credentials: f.Credentials, tokens: edgeproto.Tokens{Refresh: string(refresh)},
	}, nil
}

// Access returns an access token other than the refused one, which may be empty. Callers that find the same token
// expired share one refresh, and a refusal that comes late leaves a newer token alone.
func (d *Device) Access(ctx context.Context, refused string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tokens.Access != "" && d.tokens.Access != refused && time.Now().Before(d.expires) {
		return d.tokens.Access, nil
	}
	asked := time.Now().Round(0) // The wall clock, which also runs while a laptop sleeps.
	tokens, err := d.Client.Refresh(ctx, d.tokens.Refresh)
	if err != nil {
		return "", err
	}
	d.tokens, d.expires = tokens, asked.Add(tokens.AccessExpiresIn.Duration()/10*9)
	_ = d.credentials.Set(tokenName, []byte(tokens.Refresh)) // A token lost here, or in a crash, costs one more request.
	return tokens.Access, nil
}

// Dial opens the WebSocket with a token that the gateway accepts.
func (d *Device) Dial(ctx context.Context) (conn edgeproto.Conn, err error) {
	token := ""
	for range 2 {
		if token, err = d.Access(ctx, token); err != nil {
			return nil, err
		}
		if conn, err = d.Client.Dial(ctx, token); !edgeproto.Refused(err, edgeproto.ReasonBadToken) {
			break
		}
	}
	return conn, err
}

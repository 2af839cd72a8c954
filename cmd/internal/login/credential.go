package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/engine/atomicfile"
)

// Credential is a sign-in to one gateway.
type Credential struct {
	URL          string    `json:"url"`
	ClientID     string    `json:"client_id"`
	TokenURL     string    `json:"token_url"`
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitzero"`
	Expires      time.Time `json:"expires,omitzero"`
	// RenewAt is halfway through the token's life. The gateway ends an answer with its token, so none starts on a dying one.
	RenewAt time.Time `json:"renew_at,omitzero"`
}

func (c *Credential) config() *oauth2.Config {
	return &oauth2.Config{ClientID: c.ClientID, Endpoint: oauth2.Endpoint{TokenURL: c.TokenURL, AuthStyle: oauth2.AuthStyleInParams}}
}

func (c *Credential) token() *oauth2.Token {
	return &oauth2.Token{AccessToken: c.AccessToken, RefreshToken: c.RefreshToken, Expiry: c.Expires}
}

func (c *Credential) keep(token *oauth2.Token) {
	c.AccessToken, c.RefreshToken, c.Expires = token.AccessToken, token.RefreshToken, token.Expiry
	if c.RenewAt = (time.Time{}); c.RefreshToken != "" && !c.Expires.IsZero() {
		c.RenewAt = time.Now().Add(time.Until(c.Expires) / 2)
	}
}

func (c *Credential) isFresh() bool {
	return c.token().Valid() && (c.RenewAt.IsZero() || time.Now().Before(c.RenewAt))
}

// renew gets a new token. While the old one works, a failure only puts off the next try.
func (c *Credential) renew(ctx context.Context) error {
	token, err := c.config().TokenSource(withClient(ctx), &oauth2.Token{RefreshToken: c.RefreshToken}).Token()
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		c.keep(token)
	case c.token().Valid():
		c.RenewAt = time.Now().Add(time.Minute)
	case c.RefreshToken == "" || answered && refusal.Response.StatusCode < http.StatusTooManyRequests:
		return fmt.Errorf("your sign-in could not be renewed, so run `fentaris login %s`: %w", c.URL, err)
	default:
		return fmt.Errorf("the identity provider is not answering, so your sign-in could not be renewed; try again shortly: %w", err)
	}
	return nil
}

// Folder is an owner-only folder that holds the current sign-in.
type Folder string

// Current returns this user's Folder.
func Current() (Folder, error) {
	dir, err := statedir.Login()
	return Folder(dir), err
}

func (f Folder) file() string { return filepath.Join(string(f), "credential.json") }

// Load returns the current sign-in, or nil if there is none.
func (f Folder) Load() (*Credential, error) {
	data, err := os.ReadFile(f.file())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var credential Credential
	if json.Unmarshal(data, &credential) != nil {
		return nil, fmt.Errorf("%s is damaged: run `fentaris login URL` again, or `fentaris logout`", f.file())
	}
	return &credential, nil
}

// Save makes credential the current sign-in.
func (f Folder) Save(ctx context.Context, credential *Credential) error {
	return f.locked(ctx, func() error { return f.write(credential) })
}

// Forget removes the current sign-in.
func (f Folder) Forget(ctx context.Context) error {
	return f.locked(ctx, func() error { return os.RemoveAll(f.file()) })
}

// Token returns an access token for the gateway at url. A refresh token may be good for one use only, so refreshing
// happens under a lock that all processes share, and whoever waited finds the new token saved.
func (f Folder) Token(ctx context.Context, url string) (string, error) {
	if credential, err := f.Load(); err == nil && credential != nil && credential.URL == url && credential.isFresh() {
		return credential.AccessToken, nil
	}
	var access string
	err := f.locked(ctx, func() error {
		credential, err := f.Load()
		if err != nil {
			return err
		}
		if credential == nil || credential.URL != url {
			return fmt.Errorf("you are no longer signed in: run `fentaris login %s`", url)
		}
		if !credential.isFresh() {
			// A caller that gives up must not abandon a refresh that has already spent the token.
			if err := credential.renew(context.WithoutCancel(ctx)); err != nil {
				return err
			}
		}
		access = credential.AccessToken
		return f.write(credential)
	})
	return access, err
}

func (f Folder) locked(ctx context.Context, work func() error) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestLimit)
	defer cancel()
	lock := flock.New(filepath.Join(string(f), "lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("wait for another command to renew your sign-in: %w", err)
	}
	defer lock.Close()
	return work()
}

func (f Folder) write(credential *Credential) error {
	data, err := json.Marshal(credential)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(f.file(), data, 0o600)
}

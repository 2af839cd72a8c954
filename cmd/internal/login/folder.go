package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/fentaris/fentaris-go/cmd/internal/statedir"
	"github.com/fentaris/fentaris-go/engine/atomicfile"
)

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

// Replace makes credential the current sign-in, or none if it is nil. It returns the one before, unless that was damaged.
func (f Folder) Replace(ctx context.Context, credential *Credential) (before *Credential, _ error) {
	err := f.locked(ctx, func() error {
		if before, _ = f.Load(); credential == nil {
			return os.RemoveAll(f.file())
		}
		return f.write(credential)
	})
	return before, err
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

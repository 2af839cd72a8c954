// Package vault keeps the device's key, its tokens and its owner's secrets: in the system keyring where there is one,
// and otherwise in owner-only files.
package vault

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/zalando/go-keyring"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// Files keeps each secret in an owner-only file of a folder.
type Files string

// In returns the file store of a state folder.
func In(stateDir string) Files { return Files(filepath.Join(stateDir, "secrets")) }

// path spells the name in hex, because names differ in case and hold characters that file systems refuse.
func (f Files) path(name string) string {
	return filepath.Join(string(f), hex.EncodeToString([]byte(name)))
}

// Get implements adapter.Credentials.
func (f Files) Get(name string) ([]byte, error) {
	value, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, adapter.ErrNoCredential
	}
	return value, err
}

// Set implements adapter.Credentials.
func (f Files) Set(name string, value []byte) error { return statefile.Write(f.path(name), value) }

// Delete implements adapter.Credentials.
func (f Files) Delete(name string) error { return statefile.Remove(f.path(name)) }

// Kind implements adapter.Credentials.
func (Files) Kind() string { return "file" }

// System is the part of a keyring library that a Vault uses.
type System interface {
	Get(service, user string) (string, error)
	Set(service, user, password string) error
	Delete(service, user string) error
}

// Keyring is the operating system's own keyring.
type Keyring struct{}

// Get implements System.
func (Keyring) Get(service, user string) (string, error) { return keyring.Get(service, user) }

// Set implements System.
func (Keyring) Set(service, user, password string) error { return keyring.Set(service, user, password) }

// Delete implements System.
func (Keyring) Delete(service, user string) error { return keyring.Delete(service, user) }

// patience bounds a keyring operation, which may be waiting for a dialog that no one sees.
const patience = 20 * time.Second

// choice records where a state folder's secrets are. It is made at the first write and then kept, so that a locked
// keyring is reported as locked and never mistaken for an empty one.
type choice struct {
	// Service is this folder's name in the keyring, and empty when it uses files.
	Service string `json:"keyringService,omitzero"`
	Made    bool   `json:"made"`
}

// Vault is the default credential store.
type Vault struct {
	dir    string
	files  Files
	system System
	mu     sync.Mutex
}

// Open returns the store of a state folder. With a nil system, a folder that has not chosen yet uses files.
func Open(stateDir string, system System) *Vault {
	return &Vault{dir: stateDir, files: In(stateDir), system: system}
}

// service returns the folder's name in the keyring, or nothing when it uses files.
func (v *Vault) service(choose bool) (string, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	path := filepath.Join(v.dir, "credentials.json")
	chosen, err := statefile.Load[choice](path)
	if err != nil {
		return "", err
	}
	if !chosen.Made && choose {
		chosen = choice{Made: true}
		if service := "fentaris-edge-" + rand.Text(); v.system != nil && v.works(service) {
			chosen.Service = service
		}
		err = statefile.Save(path, chosen)
	}
	if chosen.Service != "" && v.system == nil {
		return "", errors.New("this device's secrets are in the system keyring: unset FENTARIS_KEYRING")
	}
	return chosen.Service, err
}

func (v *Vault) works(service string) bool {
	err := bounded(func() error {
		return errors.Join(v.system.Set(service, "probe", "probe"), v.system.Delete(service, "probe"))
	})
	return err == nil
}

// Get implements adapter.Credentials.
func (v *Vault) Get(name string) ([]byte, error) {
	service, err := v.service(false)
	if err != nil {
		return nil, err
	}
	if service == "" {
		return v.files.Get(name)
	}
	var text string
	err = bounded(func() (err error) {
		text, err = v.system.Get(service, name)
		return err
	})
	if errors.Is(err, keyring.ErrNotFound) {
		return nil, adapter.ErrNoCredential
	}
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.DecodeString(text)
}

// Set implements adapter.Credentials.
func (v *Vault) Set(name string, value []byte) error {
	service, err := v.service(true)
	if err != nil {
		return err
	}
	if service == "" {
		return v.files.Set(name, value)
	}
	err = bounded(func() error { return v.system.Set(service, name, base64.StdEncoding.EncodeToString(value)) })
	if errors.Is(err, keyring.ErrSetDataTooBig) {
		return errors.New("the secret is too long for the system keyring: keep it in a file and grant that file, or join with FENTARIS_KEYRING=off")
	}
	return err
}

// Delete implements adapter.Credentials.
func (v *Vault) Delete(name string) error {
	service, err := v.service(false)
	if err != nil {
		return err
	}
	if service == "" {
		return v.files.Delete(name)
	}
	if err = bounded(func() error { return v.system.Delete(service, name) }); errors.Is(err, keyring.ErrNotFound) {
		return nil
	}
	return err
}

// Kind implements adapter.Credentials.
func (v *Vault) Kind() string {
	if service, err := v.service(false); service != "" || err != nil {
		return "keyring"
	}
	return v.files.Kind()
}

// bounded may leave the operation running when it fails, so what that sets may be read only on success.
func bounded(operation func() error) error {
	done := make(chan error, 1)
	go func() { done <- operation() }()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("the system keyring refused (is it locked?): %w", err)
		}
		return nil
	case <-time.After(patience):
		return errors.New("the system keyring does not answer: unlock it")
	}
}

package vault

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/zalando/go-keyring"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
)

// ring is a keyring in memory.
type ring struct {
	values map[string]string
	locked error
}

func (r *ring) Get(service, user string) (string, error) {
	value, ok := r.values[service+"/"+user]
	if !ok && r.locked == nil {
		return "", keyring.ErrNotFound
	}
	return value, r.locked
}

func (r *ring) Set(service, user, password string) error {
	if r.locked == nil {
		r.values[service+"/"+user] = password
	}
	return r.locked
}

func (r *ring) Delete(service, user string) error {
	delete(r.values, service+"/"+user)
	return r.locked
}

func TestSecretsGoToAKeyringThatWorks(t *testing.T) {
	dir, system := t.TempDir(), &ring{values: map[string]string{}}
	if err := Open(dir, system).Set("key", []byte("\x00binary")); err != nil {
		t.Fatal(err)
	}
	reopened := Open(dir, system)
	value, err := reopened.Get("key")
	if _, onDisk := os.Stat(string(In(dir))); string(value) != "\x00binary" || err != nil || reopened.Kind() != "keyring" || onDisk == nil {
		t.Errorf("got %q, %v from the %s", value, err, reopened.Kind())
	}
	other := Open(t.TempDir(), system)
	if _, err := other.Get("key"); other.Set("own", nil) != nil || !errors.Is(err, adapter.ErrNoCredential) {
		t.Errorf("another state folder: %v", err)
	}

	if _, err := Open(dir, nil).Get("key"); err == nil || !strings.Contains(err.Error(), "FENTARIS_KEYRING") {
		t.Errorf("with the keyring turned off: %v", err)
	}
	system.locked = errors.New("locked")
	if _, err := reopened.Get("key"); err == nil || errors.Is(err, adapter.ErrNoCredential) || reopened.Set("key", nil) == nil {
		t.Errorf("a locked keyring was taken for an empty one, or for none: %v", err)
	}
}

func TestWithNoKeyringSecretsGoToFilesAndStayThere(t *testing.T) {
	dir, system := t.TempDir(), &ring{values: map[string]string{}, locked: errors.New("no session bus")}
	if err := Open(dir, system).Set("key", []byte("value")); err != nil {
		t.Fatal(err)
	}
	system.locked = nil
	later := Open(dir, system)
	if value, err := later.Get("key"); string(value) != "value" || later.Kind() != "file" {
		t.Errorf("got %q, %v from the %s", value, err, later.Kind())
	}
	if err := errors.Join(later.Delete("key"), later.Delete("key")); err != nil {
		t.Error(err)
	}
	if _, err := later.Get("key"); !errors.Is(err, adapter.ErrNoCredential) {
		t.Errorf("after deleting: %v", err)
	}
}

// Package encryption encrypts what the gateway must store and later use with no one present, such as people's tokens.
// Its keys are never in the database, and so never in a backup.
package encryption

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/fentaris/fentaris-go/engine/atomicfile"
)

const (
	// Variable holds the keys, and FileName the one that a gateway in local mode makes in its state folder.
	Variable = "FENTARIS_ENCRYPTION_KEY"
	FileName = "encryption.key"

	keyBytes = 32
	maxKeys  = 16
	howToGet = "make one with `openssl rand -base64 32`"
)

var (
	// ErrNoKey means that nothing can be encrypted.
	ErrNoKey = errors.New("this gateway has no key to encrypt people's accounts with: " + howToGet + ", set it as " + Variable + " on every gateway, and restart them")
	// ErrUnreadable means that a Text's key is not among these, or that the Text was made for something else.
	ErrUnreadable = errors.New("it was encrypted with a key that this gateway does not have")
)

// Text is an encrypted value. Its JSON is a stored format.
type Text struct {
	// Key identifies the key, and gives nothing of it away.
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

type key struct {
	id string
	cipher.AEAD
}

// Keys encrypt with the first key, and decrypt with any.
type Keys struct {
	keys atomic.Pointer[[]key]
	// file is where a first key is made when one is needed, or "".
	file   string
	making sync.Mutex
}

// Load reads a list of keys, and after them those in a file, so that a gateway can move from the file to the list. With
// no file, nothing can be encrypted while the list is empty.
func Load(list, file string) (*Keys, error) {
	keys, err := parse(list)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", Variable, err)
	}
	if file != "" {
		own, err := readFile(file)
		if err != nil {
			return nil, fmt.Errorf("the key file %s cannot be used: %w. Put the right one back, or remove it and have everyone connect their accounts again", file, err)
		}
		keys = append(keys, own...)
	}
	k := &Keys{file: file}
	k.keys.Store(&keys)
	return k, nil
}

func readFile(path string) ([]key, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	keys, err := parse(string(text))
	if err == nil && len(keys) == 0 {
		err = errors.New("it is empty")
	}
	return keys, err
}

// parse never repeats a key in its error.
func parse(list string) (keys []key, _ error) {
	if list = strings.TrimSpace(strings.TrimPrefix(list, "\ufeff")); list == "" {
		return nil, nil
	}
	texts := strings.Split(list, ",")
	if len(texts) > maxKeys {
		return nil, fmt.Errorf("it has %d keys, and the limit is %d", len(texts), maxKeys)
	}
	for i, text := range texts {
		secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
		if err != nil || len(secret) != keyBytes {
			return nil, fmt.Errorf("key %d of %d is not %d bytes in base64; %s", i+1, len(texts), keyBytes, howToGet)
		}
		keys = append(keys, newKey(secret))
	}
	return keys, nil
}

// newKey ignores errors that only another size of key could cause.
func newKey(secret []byte) key {
	id, _ := hkdf.Key(sha256.New, secret, nil, "fentaris key id", 6)
	derived, _ := hkdf.Key(sha256.New, secret, nil, "fentaris stored text", keyBytes)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return key{hex.EncodeToString(id), aead}
}

// Usable is ErrNoKey if Encrypt would be.
func (k *Keys) Usable() error {
	if len(*k.keys.Load()) == 0 && k.file == "" {
		return ErrNoKey
	}
	return nil
}

// Encrypt returns a Text that decrypts only with the same aad.
func (k *Keys) Encrypt(plain, aad []byte) (Text, error) {
	first, err := k.first()
	if err != nil {
		return Text{}, err
	}
	return Text{first.id, first.Seal(nil, nil, plain, aad)}, nil
}

// first makes the key file if there is no key yet.
func (k *Keys) first() (key, error) {
	k.making.Lock()
	defer k.making.Unlock()
	if err := k.Usable(); err != nil {
		return key{}, err
	}
	if len(*k.keys.Load()) == 0 {
		secret := make([]byte, keyBytes)
		_, _ = rand.Read(secret) // It cannot fail.
		if err := atomicfile.WriteFile(k.file, []byte(base64.StdEncoding.EncodeToString(secret)+"\n"), 0o600); err != nil {
			return key{}, fmt.Errorf("the gateway could not write %s in its state folder: check its disk, or set %s", FileName, Variable)
		}
		k.keys.Store(&[]key{newKey(secret)})
	}
	return (*k.keys.Load())[0], nil
}

// Decrypt fails only with ErrUnreadable.
func (k *Keys) Decrypt(text Text, aad []byte) ([]byte, error) {
	if at := k.position(text); at >= 0 {
		if plain, err := (*k.keys.Load())[at].Open(nil, nil, text.Data, aad); err == nil {
			return plain, nil
		}
	}
	return nil, ErrUnreadable
}

// Has reports whether a Text's key is among these.
func (k *Keys) Has(text Text) bool { return k.position(text) >= 0 }

// Rotating reports whether there is a key that only decrypts.
func (k *Keys) Rotating() bool { return len(*k.keys.Load()) > 1 }

// Outdated reports whether a Text's key is among these, and not the first.
func (k *Keys) Outdated(text Text) bool { return k.position(text) > 0 }

func (k *Keys) position(text Text) int {
	return slices.IndexFunc(*k.keys.Load(), func(known key) bool { return known.id == text.Key })
}

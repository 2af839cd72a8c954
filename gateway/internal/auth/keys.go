package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	// A token is keyPrefix, the key's id, "_" and the secret.
	keyPrefix      = "fnt_"
	keyCredential  = "key:"
	maxKeysPerUser = 1000
	maxName        = 256
)

// keyRecord is a stored key. Its token is random, so a plain hash protects it.
type keyRecord struct {
	User      string       `json:"user"`
	Name      string       `json:"name,omitzero"`
	Role      catalog.Role `json:"role,omitzero"`
	Hash      []byte       `json:"hash"`
	CreatedAt time.Time    `json:"created_at"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
}

func (k keyRecord) describe(id string) adminapi.Key {
	return adminapi.Key{ID: id, User: k.User, Name: k.Name, Role: k.Role, CreatedAt: k.CreatedAt, ExpiresAt: k.ExpiresAt}
}

// CheckUserName says why a text cannot name a user, or returns nil.
func CheckUserName(user string) error {
	if user == "" || len(user) > maxName || strings.TrimSpace(user) != user || strings.ContainsFunc(user, unicode.IsControl) {
		return fmt.Errorf("%.300q is no user name: one has 1 to %d bytes, with no control characters and no spaces around it", user, maxName)
	}
	return nil
}

// CreateKey stores a new key and returns its token.
func (s *Service) CreateKey(ctx context.Context, request adminapi.KeyRequest) (adminapi.NewKey, error) {
	switch err := CheckUserName(request.User); {
	case err != nil:
		return adminapi.NewKey{}, err
	case !slices.Contains([]catalog.Role{"", catalog.RolePlan, catalog.RoleAdmin}, request.Role):
		return adminapi.NewKey{}, fmt.Errorf("there is no role %.50q: use plan or admin, or none", request.Role)
	case len(request.Name) > maxName:
		return adminapi.NewKey{}, fmt.Errorf("a key's name has at most %d bytes", maxName)
	case len(s.Keys(request.User)) >= maxKeysPerUser:
		return adminapi.NewKey{}, fmt.Errorf("%s has the most keys that a user may have, %d: revoke some first", request.User, maxKeysPerUser)
	}
	id := strings.ToLower(rand.Text()[:12])
	token := keyPrefix + id + "_" + rand.Text()
	hash := sha256.Sum256([]byte(token))
	record := keyRecord{User: request.User, Name: request.Name, Role: request.Role, Hash: hash[:], CreatedAt: time.Now().UTC()}
	if request.Expires > 0 {
		record.ExpiresAt = record.CreatedAt.Add(time.Duration(request.Expires))
	}
	if err := s.keys.Create(ctx, id, record); err != nil {
		return adminapi.NewKey{}, err
	}
	return adminapi.NewKey{Key: record.describe(id), Token: token}, nil
}

// Keys lists the stored keys of one user, or of all if user is empty.
func (s *Service) Keys(user string) []adminapi.Key {
	var keys []adminapi.Key
	for id, record := range s.keys.All() {
		if user == "" || record.User == user {
			keys = append(keys, record.describe(id))
		}
	}
	slices.SortFunc(keys, func(a, b adminapi.Key) int {
		return cmp.Or(cmp.Compare(a.User, b.User), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return keys
}

// RevokeKey deletes a key. It takes the key's id, or its whole token: whoever finds a leaked one has only that.
func (s *Service) RevokeKey(ctx context.Context, id string) (adminapi.Key, error) {
	id = keyID(id)
	record, found, err := s.keys.Find(ctx, id)
	if err != nil {
		return adminapi.Key{}, err
	}
	if !found {
		return adminapi.Key{}, errors.New("there is no such key: `fentaris key list` shows the ids")
	}
	return record.describe(id), s.keys.Delete(ctx, id)
}

func keyID(token string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(token, keyPrefix), "_")
	return id
}

var errUnknownKey = refused("key", "the key is unknown or was revoked: ask for a new one from `fentaris key create USER`")

func (s *Service) byKey(ctx context.Context, token string) (Principal, error) {
	id, hash := keyID(token), sha256.Sum256([]byte(token))
	record, found, err := s.keys.Find(ctx, id)
	if err != nil {
		return Principal{}, err
	}
	if !found || subtle.ConstantTimeCompare(hash[:], record.Hash) != 1 {
		return Principal{}, errUnknownKey
	}
	return Principal{
		User: record.User, Role: record.Role, Method: ByKey, Credential: keyCredential + id, Issued: record.CreatedAt, Expires: record.ExpiresAt,
	}, nil
}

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

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth/username"
)

const (
	// A token is keyPrefix, the key's id, "_" and the secret.
	keyPrefix      = "fnt_"
	keyCredential  = "key:"
	endpointPrefix = "/mcp/"
	maxKeysPerUser = 1000
	maxName        = 256
)

// CreateKey stores a key that an admin asks for, and returns its token. The key stands on its own.
func (s *Service) CreateKey(ctx context.Context, request adminapi.KeyRequest) (adminapi.NewKey, error) {
	record, err := s.draftKey(request)
	if err != nil {
		return adminapi.NewKey{}, err
	}
	return s.storeKey(ctx, record, "")
}

// draftKey checks a request, and returns its key as yet without a token.
func (s *Service) draftKey(request adminapi.KeyRequest) (none keyRecord, _ error) {
	switch err := username.Check(request.User); {
	case err != nil:
		return none, err
	case !slices.Contains([]catalog.Role{"", catalog.RolePlan, catalog.RoleAdmin}, request.Role):
		return none, fmt.Errorf("there is no role %.50q: use plan or admin, or none", request.Role)
	case request.Role != "" && request.MCP != "":
		return none, errors.New("a key for one MCP or toolset cannot use the operator API, so it has no role: leave out --role or --mcp")
	case len(request.Name) > maxName:
		return none, fmt.Errorf("a key's name has at most %d bytes", maxName)
	case s.Blocked(request.User):
		return none, fmt.Errorf("%s is blocked, and gets no key until `fentaris user unblock`", request.User)
	}
	record := keyRecord{User: request.User, Name: request.Name, Role: request.Role, CreatedAt: time.Now().UTC()}
	if user, _ := s.users.Lookup(request.User); !record.CreatedAt.After(user.RevokedAt) && user.RevokedAt.Before(endOfTime) {
		record.CreatedAt = user.RevokedAt.Add(time.Nanosecond) // The gateway that revoked them has a faster clock.
	}
	if request.Expires > 0 {
		record.ExpiresAt = record.CreatedAt.Add(time.Duration(request.Expires))
	}
	if request.MCP != "" {
		record.Audience = Audience(endpointPrefix + request.MCP)
	}
	return record, s.checkRoomForKey(request.User)
}

func (s *Service) checkRoomForKey(user string) error {
	count := 0
	for _, record := range s.keys.ownedBy(user) {
		if !record.replaced() {
			count++
		}
	}
	if count >= maxKeysPerUser {
		return fmt.Errorf("%s has the most keys that a user may have, %d: revoke some first", user, maxKeysPerUser)
	}
	return nil
}

// mint gives a key its id and its token.
func (k *keyRecord) mint() (id, token string) {
	id = strings.ToLower(rand.Text()[:12])
	token = keyPrefix + id + "_" + rand.Text()
	hash := sha256.Sum256([]byte(token))
	k.Hash = hash[:]
	return id, token
}

func (s *Service) storeKey(ctx context.Context, record keyRecord, warning string) (adminapi.NewKey, error) {
	id, token := record.mint()
	if err := s.keys.of(record).Create(ctx, id, record); err != nil {
		return adminapi.NewKey{}, err
	}
	key := adminapi.NewKey{Key: s.describeKey(id, record), Token: token}
	key.Warning = warning
	return key, nil
}

func (s *Service) describeKey(id string, record keyRecord) adminapi.Key {
	key := adminapi.Key{
		ID: id, User: record.User, Name: record.Name, Role: record.Role, CreatedAt: record.CreatedAt, ExpiresAt: record.ExpiresAt,
		MCP: record.Audience.Name(), Successor: record.Successor, LastUsed: s.uses.Of(keyCredential + id),
	}
	if record.Maker != nil {
		key.MadeWith = record.Maker.Credential
	}
	return key
}

// Keys lists the keys of one user, or of all if user is empty, but not those that a rotation has ended.
func (s *Service) Keys(user string) []adminapi.Key {
	var keys []adminapi.Key
	for id, record := range s.keys.ownedBy(user) {
		if record.replaced() {
			continue
		}
		key := s.describeKey(id, record)
		if err := s.check(record.principal(id)); err != nil {
			key.Problem = err.Error()
		}
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b adminapi.Key) int {
		return cmp.Or(cmp.Compare(a.User, b.User), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return keys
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
	return record.principal(id), nil
}

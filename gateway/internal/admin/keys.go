package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

func (s *Server) whoAmI(_ context.Context, who auth.Principal, _ adminapi.None) (adminapi.Identity, error) {
	return adminapi.Identity{User: who.User, Role: who.Role, Groups: s.Auth.Subject(s.Catalog.Current(), who.User).Groups}, nil
}

func (s *Server) createKey(ctx context.Context, who auth.Principal, request adminapi.KeyRequest) (adminapi.NewKey, error) {
	key, err := s.Auth.CreateKey(ctx, request)
	if err == nil {
		s.record(who, "key.create", key.ID, fmt.Sprintf("for %s, with role %s", key.User, cmp.Or(key.Role, "none")))
	}
	return key, err
}

func (s *Server) listKeys(ctx context.Context, _ auth.Principal, filter adminapi.UserRef) ([]adminapi.Key, error) {
	err := s.DB.Sync(ctx)
	return s.Auth.Keys(filter.User), err
}

func (s *Server) revokeKey(ctx context.Context, who auth.Principal, ref adminapi.KeyRef) (adminapi.Key, error) {
	key, err := s.Auth.RevokeKey(ctx, ref.ID)
	if err == nil {
		s.record(who, "key.revoke", key.ID, "of "+key.User)
	}
	return key, err
}

func (s *Server) revokeUser(ctx context.Context, who auth.Principal, ref adminapi.UserRef) (ended adminapi.UserRevocation, err error) {
	if ended.Keys, err = s.Auth.RevokeUser(ctx, ref.User); err != nil {
		return ended, err
	}
	s.record(who, "user.revoke", ref.User, "")
	ended.Devices, err = s.Fleet.RevokeUser(ctx, who, ref.User)
	return ended, err
}

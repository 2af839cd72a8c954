package admin

import (
	"context"
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

func (s *Server) listAuthorizations(_ context.Context, who auth.Principal, filter adminapi.UserRef) (list []adminapi.Authorization, _ error) {
	user, err := confine(who, filter.User)
	if err != nil {
		return nil, err
	}
	for _, a := range s.Auth.Authorizations(user) {
		list = append(list, s.Auth.Describe(a))
	}
	return list, nil
}

func (s *Server) revokeAuthorization(ctx context.Context, who auth.Principal, ref adminapi.AuthorizationRef) (none adminapi.Authorization, _ error) {
	a, found, err := s.Auth.FindAuthorization(ctx, ref.ID)
	if err != nil {
		return none, err
	}
	if !found || !who.IsAdmin() && a.Basis.User != who.User {
		return none, refuse(http.StatusNotFound, "there is no such authorization: `fentaris authorizations list` shows the ids")
	}
	described := s.Auth.Describe(a)
	if err := s.OAuth.Revoke(ctx, a); err != nil {
		return none, err
	}
	s.record(who, "authorization.revoke", a.ID, "of "+a.Basis.User+", for the client "+a.Client)
	return described, nil
}

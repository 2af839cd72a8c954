package oauth

import (
	"context"
	"errors"
	"net/http"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/store"
)

// serveRevocation follows RFC 7009. Either kind of token ends the whole authorization.
func (s *Server) serveRevocation(w http.ResponseWriter, r *http.Request, client string) error {
	if err := required(r, "token"); err != nil {
		return err
	}
	issuer, found, err := s.Auth.AuthorizationOf(r.Context(), r.PostForm.Get("token"))
	switch {
	case found && issuer.Client != client:
		return refuse("invalid_grant", "the token was issued to another client")
	case found:
		err = s.end(r.Context(), "its client revoked it", issuer)
	}
	if err == nil {
		writeJSON(w, struct{}{})
	}
	return err
}

// Revoke ends an authorization at a person's word, and has its user asked again before that client comes back.
func (s *Server) Revoke(ctx context.Context, a auth.Authorization) error {
	if err := errors.Join(s.forget(ctx, a.Basis.User, a.Client), s.disown(ctx, a)); err != nil {
		return err
	}
	return s.Auth.EndAuthorization(ctx, a.ID)
}

// disown ends the join tokens that were made with an authorization which may have been in other hands. They outlive
// one that its own client has ended.
func (s *Server) disown(ctx context.Context, a auth.Authorization) error {
	if a.Audience != auth.OperatorAPI {
		return nil
	}
	return s.EndJoinTokens(context.WithoutCancel(ctx), a.Principal().Credential)
}

// end goes on when its caller has left: whoever is using a stolen token must not be able to call it off.
func (s *Server) end(ctx context.Context, why string, ended ...auth.Authorization) error {
	ctx = context.WithoutCancel(ctx)
	for _, a := range ended {
		if err := s.Auth.EndAuthorization(ctx, a.ID); err != nil {
			return err
		}
		s.record(a, "authorization.revoke", why)
	}
	s.Spread(ctx)
	return nil
}

func (s *Server) record(a auth.Authorization, action, detail string) {
	s.Audit.Record(store.AuditEntry{
		Action: action, User: a.Basis.User, Credential: a.Principal().Credential, Client: a.Principal().Client, Name: a.ID, Detail: detail,
		CatalogVersion: s.Catalog.Current().Version, Outcome: observe.OK,
	})
}

package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/session"
)

// explainTimeout bounds the wait for a cloud server that is starting for the first time.
const explainTimeout = 20 * time.Second

// confine returns the user whom a request is about. Only an administrator may name another, or leave it open.
func confine(who auth.Principal, user string) (string, error) {
	switch {
	case who.IsAdmin():
		return user, nil
	case user != "" && user != who.User:
		return "", refuse(http.StatusForbidden, "asking about another user needs the admin role")
	}
	return who.User, nil
}

func (s *Server) listSessions(ctx context.Context, who auth.Principal, query adminapi.SessionQuery) ([]adminapi.Session, error) {
	user, err := confine(who, query.User)
	if err != nil {
		return nil, err
	}
	return s.Proxy.Sessions(ctx, user), nil
}

func (s *Server) endSession(ctx context.Context, who auth.Principal, which adminapi.SessionID) (adminapi.None, error) {
	user, err := confine(who, "")
	if err == nil {
		err = s.Proxy.End(ctx, which.ID, user)
	}
	if errors.Is(err, session.ErrNoSession) {
		return adminapi.None{}, refuse(http.StatusNotFound, "there is no open session %.64q: see `fentaris sessions list`", which.ID)
	}
	if err == nil {
		s.record(who, "session.end", which.ID, "")
	}
	return adminapi.None{}, err
}

func (s *Server) explain(ctx context.Context, who auth.Principal, question adminapi.Question) (none adminapi.Explanation, err error) {
	switch question.User, err = confine(who, question.User); {
	case err != nil:
		return none, err
	case question.User == "" && who.Method == auth.ByOperator:
		return none, errors.New("say who makes the call, as in --user alice")
	case question.Claims != nil && !who.IsAdmin():
		return none, refuse(http.StatusForbidden, "trying out claims needs the admin role")
	case question.Args != nil && (question.Args.Kind() != '{' || mcpwire.Validate(question.Args) != nil):
		return none, fmt.Errorf("the arguments must be a JSON object, nested at most %d deep", mcpwire.MaxDepth)
	}
	if question.User = cmp.Or(question.User, who.User); question.User == who.User {
		question.Client = cmp.Or(question.Client, &who.Client)
	}
	if err := s.checkEndpoint(who, question.Toolset); err != nil {
		return none, err
	}
	if name := question.Toolset; name != "" && s.Catalog.Current().Catalog.Toolsets[name] == nil {
		question.Toolset, question.Tool = "", name+"__"+question.Tool
	}
	if s.Auth.Blocked(question.User) {
		return s.explainBlocked(question.User), nil
	}
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	explanation := s.Proxy.Explain(ctx, who, question)
	if explanation.Hidden && !explanation.Excluded && !who.IsAdmin() {
		// What is hidden from a user must not be told apart from what does not exist.
		explanation.Rules, explanation.Reason = nil, "No such tool exists, or no policy allows it to you: ask your operator."
	}
	return explanation, nil
}

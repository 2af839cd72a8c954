package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// maxUserBody bounds a request from a caller with no role, who never sends a configuration.
const maxUserBody = 1 << 20

// callers are those who may call a route.
type callers int

const (
	// users have any credential but a plan key. The handler confines one who is no admin to what is theirs.
	users callers = iota
	// planners have the plan or the admin role.
	planners
	admins
	// everyone is users and planners.
	everyone
)

func (c callers) admit(who auth.Principal) error {
	switch {
	case !who.Audience.Covers(auth.OperatorAPI):
		return refuse(http.StatusForbidden, "this credential is for MCP and nothing else: use a key that was made without --mcp, or sign in yourself")
	case who.IsAdmin(), c == everyone, c == users && who.ActsAsUser(), c == planners && who.Role == catalog.RolePlan:
		return nil
	case c == planners:
		return refuse(http.StatusForbidden, "this needs the plan or the admin role: ask for a key from `fentaris key create USER --role plan`, or `--role admin` to apply")
	case c == users:
		return refuse(http.StatusForbidden, "a plan key can only plan and read status: use a key with no role, or an admin key")
	}
	return refuse(http.StatusForbidden, "this needs the admin role: ask for a key from `fentaris key create USER --role admin`, or to be in a group with that role")
}

// refuse returns an error that is answered with this HTTP status.
func refuse(status int, format string, args ...any) error {
	return &adminapi.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

type handler[In, Out any] = func(context.Context, auth.Principal, In) (Out, error)

type operation[In, Out any] struct {
	allowed callers
	serve   handler[In, Out]
}

// Invoke performs a route's operation in this process, for a principal that is already authenticated.
func Invoke[In, Out any](ctx context.Context, s *Server, who auth.Principal, route adminapi.Route[In, Out], in In) (out Out, err error) {
	op, served := s.operations[string(route)].(operation[In, Out])
	if !served {
		return out, errUnknownRoute
	}
	if err := op.allowed.admit(who); err != nil {
		return out, err
	}
	return op.serve(ctx, who, in)
}

var errUnknownRoute = refuse(http.StatusNotFound, "this gateway has no such operation: every route is a POST, and a newer command may need a newer gateway")

// offer makes an operation available to Invoke.
func offer[In, Out any](s *Server, route adminapi.Route[In, Out], allowed callers, serve handler[In, Out]) handler[In, Out] {
	serve = whileValid(everywhere(s, serve))
	s.operations[string(route)] = operation[In, Out]{allowed, serve}
	return serve
}

// handle offers a route, and serves it. An error from serve is shown to the caller: as it is if it came from refuse, with its code if
// it is a fault, and otherwise with status 400.
func handle[In, Out any](s *Server, route adminapi.Route[In, Out], allowed callers, serve handler[In, Out]) {
	handleWith(s, route, allowed, serve, answer[Out])
}

func handleWith[In, Out any](s *Server, route adminapi.Route[In, Out], allowed callers, serve handler[In, Out], answer func(http.ResponseWriter, func() (Out, error))) {
	serve = offer(s, route, allowed, serve)
	s.mux.HandleFunc("POST "+adminapi.Prefix+string(route), func(w http.ResponseWriter, r *http.Request) {
		if _, admitted := s.admit(w, r, allowed); !admitted {
			return
		}
		limit := int64(maxUserBody)
		if allowed == planners || allowed == admins {
			limit = adminapi.MaxBody
		}
		var in In
		// An unknown member comes from a newer command line and may narrow the request, so it is not ignored.
		if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, limit), &in, json.RejectUnknownMembers(true)); err != nil {
			writeError(w, fmt.Errorf("the request is malformed, over %d MiB, or from a newer Fentaris than this gateway: %s", limit>>20, redact.Clip(err.Error(), 500)))
			return
		}
		// A body can take minutes, in which its credential may have ended.
		who, admitted := s.admit(w, r, allowed)
		if !admitted {
			return
		}
		answer(w, func() (Out, error) { return serve(r.Context(), who, in) })
	})
}

func answer[Out any](w http.ResponseWriter, run func() (Out, error)) {
	out, err := run()
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, out)
}

// admit returns who makes a request, or answers it with the refusal.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, allowed callers) (auth.Principal, bool) {
	who, err := s.Auth.AuthenticateOperator(r)
	if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		err = refuse(auth.StatusOf(err), "%v", err)
	} else {
		err = allowed.admit(who)
	}
	if err != nil {
		writeError(w, err)
	}
	return who, err == nil
}

var errExpired = refuse(http.StatusUnauthorized,
	"the credential expired before this had finished, and what it had changed by then stands: check that, and run it again with a fresh one")

// whileValid ends an operation when its caller's credential expires.
func whileValid[In, Out any](serve handler[In, Out]) handler[In, Out] {
	return func(ctx context.Context, who auth.Principal, in In) (none Out, _ error) {
		if who.Expires.IsZero() {
			return serve(ctx, who, in)
		}
		ctx, cancel := context.WithDeadlineCause(ctx, who.Expires, errExpired)
		defer cancel()
		out, err := serve(ctx, who, in)
		if errors.Is(context.Cause(ctx), errExpired) {
			return none, errExpired
		}
		return out, err
	}
}

func writeError(w http.ResponseWriter, err error) {
	refusal := refusalOf(err)
	writeJSON(w, refusal.Status, refusal)
}

func refusalOf(err error) *adminapi.Error {
	refusal := &adminapi.Error{Status: http.StatusBadRequest, Message: err.Error()}
	if known, ok := errors.AsType[*adminapi.Error](err); ok {
		refusal = known
	} else if coded, ok := errors.AsType[*fault.Error](err); ok {
		refusal.Code, refusal.Message = string(coded.Code), coded.Message
	} else if errors.Is(err, records.ErrUnavailable) {
		refusal.Status = http.StatusServiceUnavailable
	} else if auth.StatusOf(err) == http.StatusForbidden {
		refusal.Status = http.StatusForbidden
	}
	return refusal
}

func writeHead(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	writeHead(w, status)
	// Callers' and servers' JSON may hold half a surrogate pair, which must not cut an answer that others need.
	_ = json.MarshalWrite(w, value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // The caller has gone, or sees a cut answer.
}

// syncTimeout keeps status quick while the database is down.
const syncTimeout = time.Second

// everywhere makes several gateways look like one to an operator: an operation sees what earlier ones did on any
// gateway, and what it changes binds on all of them when it returns.
func everywhere[In, Out any](s *Server, serve handler[In, Out]) handler[In, Out] {
	return func(ctx context.Context, who auth.Principal, in In) (Out, error) {
		if !s.DB.Shared() {
			return serve(ctx, who, in)
		}
		syncing, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		_ = s.DB.Sync(syncing) // An operation that needs the database reports its loss.
		before := s.DB.Revision()
		out, err := serve(ctx, who, in)
		if s.DB.Revision() != before {
			s.Spread(ctx)
		}
		return out, err
	}
}

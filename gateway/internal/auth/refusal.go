package auth

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth/idp"
)

// refusal is a failed authentication. Its message is for the caller, and check is for the log.
type refusal struct {
	status  int
	check   string
	message string
}

func (r *refusal) Error() string { return r.message }

func refused(check, format string, args ...any) error {
	return &refusal{status: http.StatusUnauthorized, check: check, message: fmt.Sprintf(format, args...)}
}

func forbidden(check, format string, args ...any) error {
	return &refusal{status: http.StatusForbidden, check: check, message: fmt.Sprintf(format, args...)}
}

var errNoCredential = refused("credential",
	"no credential: send `Authorization: Bearer` with a key from `fentaris key create USER`, or sign in with `fentaris login URL`")

// StatusOf returns the HTTP status for an error from authentication. One that is no refusal means that the gateway
// could not tell, and the caller should try again with the same credential.
func StatusOf(err error) int { return refusalOf(err).status }

func refusalOf(err error) *refusal {
	if known, ok := errors.AsType[*refusal](err); ok {
		return known
	}
	if ofToken, ok := errors.AsType[*idp.Refusal](err); ok {
		if ofToken.Temporary {
			return &refusal{status: http.StatusServiceUnavailable, check: ofToken.Check}
		}
		return &refusal{status: http.StatusUnauthorized, check: ofToken.Check}
	}
	return &refusal{status: http.StatusServiceUnavailable, check: "unavailable"}
}

func (s *Service) logRefusal(r *http.Request, err error) {
	if errors.Is(err, errNoCredential) {
		return
	}
	from := s.Sender(r)
	if !s.refusalLog.Allow(from, time.Now()) {
		s.unlogged.Add(1)
		return
	}
	attrs := []slog.Attr{slog.String("check", refusalOf(err).check), slog.Any("error", err), slog.String("address", from.String())}
	if dropped := s.unlogged.Swap(0); dropped > 0 {
		attrs = append(attrs, slog.Int64("dropped", dropped))
	}
	s.Observer.Warn("auth.refused", attrs...)
}

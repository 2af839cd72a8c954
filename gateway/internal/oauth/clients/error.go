package clients

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const defaultRetryAfter = 5 * time.Second

// Error is an OAuth error answer. Any other error from this package is an outage.
type Error struct {
	Status            int
	Code, Description string
}

func (e *Error) Error() string { return e.Description }

// delayed is an Error that says when it is worth trying again.
type delayed struct {
	error
	wait time.Duration
}

func (d delayed) Unwrap() error { return d.error }

var errUnregistered = invalidClient("This client's registration has expired, or was made at another gateway. " +
	"In the client, clear this server's authentication, or remove the server and add it again. It then registers anew.")

func invalidClient(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, "invalid_client", fmt.Sprintf(format, args...)}
}

func invalidRequest(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, "invalid_request", fmt.Sprintf(format, args...)}
}

func tooMany(what string, wait time.Duration) error {
	return delayed{&Error{http.StatusTooManyRequests, "temporarily_unavailable", "There have been too many " + what + ". Try again shortly."}, wait}
}

// WriteError answers with an error in the form of RFC 6749, section 5.2. It does not tell the cause of an outage.
func WriteError(w http.ResponseWriter, err error) {
	answer, known := errors.AsType[*Error](err)
	if !known {
		answer = &Error{http.StatusServiceUnavailable, "temporarily_unavailable", "The gateway cannot answer this now. Try again shortly."}
	}
	switch answer.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="fentaris"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		later, _ := errors.AsType[delayed](err)
		w.Header().Set("Retry-After", strconv.Itoa(int((cmp.Or(later.wait, defaultRetryAfter)+time.Second-1)/time.Second)))
	}
	writeJSON(w, cmp.Or(answer.Status, http.StatusBadRequest), struct {
		Code        string `json:"error"`
		Description string `json:"error_description,omitzero"`
	}{answer.Code, strings.Map(descriptionRune, answer.Description)})
}

// descriptionRune keeps to the characters that error_description may hold.
func descriptionRune(c rune) rune {
	switch {
	case c == '"':
		return '\''
	case c < ' ' || c > '~' || c == '\\':
		return '?'
	}
	return c
}

func writeJSON[T any](w http.ResponseWriter, status int, answer T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Pragma", "no-cache")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, answer) // The client has gone.
}

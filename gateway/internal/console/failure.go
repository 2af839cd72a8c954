package console

import (
	"errors"
	"net/http"
	"strings"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/account"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// statusOf returns the HTTP status that an error carries, if any.
func statusOf(err error, otherwise int) int {
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok {
		return refusal.Status
	}
	return otherwise
}

func failureStatus(err error) int {
	switch {
	case errors.Is(err, account.ErrNotBegun):
		return http.StatusForbidden
	case errors.Is(err, records.ErrUnavailable):
		return http.StatusServiceUnavailable
	case fault.From(err, "").Details.Reason == "provider":
		return http.StatusBadGateway
	}
	return statusOf(err, http.StatusBadRequest)
}

// sentence words an error for a page. It leaves out a fault's code, and a database's own words, which name hosts.
func sentence(err error) string {
	if errors.Is(err, records.ErrUnreadable) {
		return "The database holds a record that this gateway cannot read. Its log says which."
	} else if errors.Is(err, records.ErrUnavailable) {
		return "The gateway could not reach its database. Try again shortly."
	}
	message := fault.From(err, "").Message
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok {
		message = refusal.Message
	}
	if !strings.HasSuffix(message, "?") {
		message = strings.TrimSuffix(message, ".") + "."
	}
	return message
}

func notFound(message string) error {
	return &adminapi.Error{Status: http.StatusNotFound, Message: message}
}

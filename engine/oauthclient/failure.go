package oauthclient

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	reasonProvider = "provider"
	maxQuoteBytes  = 300
	// longestWord is the most that a part of a URL or a header can hold and not be taken for a key.
	longestWord = 16
)

// unavailable is a failure that a sign-in would not mend.
func (s *Server) unavailable(format string, args ...any) *fault.Error {
	return fault.New(fault.UpstreamUnavailable, format, args...).With(fault.Details{Reason: reasonProvider, MCP: s.Name})
}

// busy is a passing failure on this side, which says nothing of the provider.
func (s *Server) busy(format string, args ...any) *fault.Error {
	return fault.New(fault.UpstreamUnavailable, format, args...).With(fault.Details{Reason: "busy", MCP: s.Name})
}

// unfinished is the failure of a sign-in that the person can begin again.
func (s *Server) unfinished(format string, args ...any) *fault.Error {
	return fault.New(fault.AccountRequired, "The sign-in to %q did not finish: %s.", s.Name, fmt.Sprintf(format, args...)).With(fault.Details{MCP: s.Name})
}

// ownFailure is that of the caller's storage, whose words only an operator may read unless they are a *fault.Error.
func (s *Server) ownFailure(doing string, err error) error {
	if _, known := errors.AsType[*fault.Error](err); known || err == nil {
		return err
	}
	failure := fault.New(fault.UpstreamUnavailable, "%s for %q failed. Try again later; if it lasts, tell an operator.", doing, s.Name)
	failure.Private = err.Error()
	return failure
}

// quote makes another party's words fit for a message. Sent are the secrets that it was given.
func (s *Server) quote(text string, sent ...string) string {
	return strings.TrimSuffix(redact.Clip(redact.Line(s.redactor(sent...).String(text)), maxQuoteBytes), ".")
}

// redactor removes the secrets, and whatever in the server's URL and headers may be one.
func (s *Server) redactor(secrets ...string) *redact.Redactor {
	var parts []string
	for _, value := range s.Launch.Headers {
		parts = append(parts, strings.Fields(value)...)
	}
	if address, err := url.Parse(s.Launch.URL); err == nil {
		password, _ := address.User.Password()
		secrets, parts = append(slices.Clip(secrets), password, address.RawQuery), append(parts, strings.Split(address.Path, "/")...)
		for _, values := range address.Query() {
			parts = append(parts, values...)
		}
	}
	for _, part := range parts {
		if len(part) > longestWord {
			secrets = append(slices.Clip(secrets), part)
		}
	}
	return s.Redactor.With(secrets...)
}

// oauthError is a provider's refusal.
type oauthError struct {
	// code is in the words of RFC 6749.
	code    string
	failure *fault.Error
}

func (e *oauthError) Error() string { return e.failure.Error() }
func (e *oauthError) Unwrap() error { return e.failure }

const (
	invalidGrant  = "invalid_grant"
	invalidClient = "invalid_client"
)

// standardCode translates the codes of GitHub and Slack.
func standardCode(code string) string {
	switch code {
	case "bad_refresh_token", "bad_verification_code", "invalid_refresh_token", "invalid_code", "code_already_used":
		return invalidGrant
	case "incorrect_client_credentials", "bad_client_secret", "invalid_client_id":
		return invalidClient
	}
	return code
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*oauthError](err); ok {
		return refusal.code
	}
	return ""
}

// public is err as a caller gets it.
func public(err error) error {
	if refusal, ok := errors.AsType[*oauthError](err); ok {
		return refusal.failure
	}
	return err
}

// retryIn returns err with the time after which another try makes sense.
func retryIn(err error, wait time.Duration) *fault.Error {
	failure := fault.From(err, fault.UpstreamUnavailable)
	details := failure.Details
	details.RetryAfterMs = wait.Milliseconds()
	return failure.With(details)
}

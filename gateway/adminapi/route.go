// Package adminapi holds the routes and types of the operator API, and a client for it.
//
// Every route is a POST of one JSON value under Prefix. It answers 200 with one JSON value, or with an Error.
package adminapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"
)

// Prefix is the path under which every route lies.
const Prefix = "/_fentaris/admin/v1/"

// MaxBody bounds a request or an answer. It leaves room for the largest configuration, encoded.
const MaxBody = 256 << 20

// Route is one operation, named by its path under Prefix.
type Route[In, Out any] string

// None is the input or the output of a route that has none.
type None struct{}

// Error is a refusal by the gateway.
type Error struct {
	// Status is the HTTP status.
	Status int `json:"-"`
	// Code is set when the refusal has one of the codes of package fault.
	Code    string `json:"code,omitzero"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return e.Code + ": " + e.Message
}

// Call performs the operation on the client's gateway.
func (r Route[In, Out]) Call(ctx context.Context, client *Client, in In) (Out, error) {
	var out Out
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, client.url+Prefix+string(r), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.http.Do(request)
	if err != nil {
		return out, client.unreachable(err)
	}
	defer response.Body.Close()
	answer := io.LimitReader(response.Body, MaxBody)
	if response.StatusCode != http.StatusOK {
		refusal := &Error{Status: response.StatusCode}
		if json.UnmarshalRead(answer, refusal) != nil || refusal.Message == "" {
			refusal.Message = fmt.Sprintf("%s answered %s: check that it is the address of a Fentaris gateway", client.url, response.Status)
		}
		return out, refusal
	}
	if err := json.UnmarshalRead(answer, &out); err != nil {
		return out, fmt.Errorf("read the gateway's answer: %w", err)
	}
	if slow, ok := any(out).(interface{ lateError() *Error }); ok && slow.lateError() != nil {
		var none Out
		slow.lateError().Status = response.StatusCode
		return none, slow.lateError()
	}
	return out, nil
}

package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	protocolVersion    = "2025-11-25"
	notificationHeader = "Bench-Notification"
)

// subject is something that is measured.
type subject struct{ name, url, token, tool string }

// session is a client with one connection, which makes one call at a time. It is the same for every subject.
type session struct {
	subject
	client *http.Client
	id     string
	answer bytes.Buffer
	read   int // the bytes of all answers
}

func openSession(ctx context.Context, to subject) (*session, error) {
	s := &session{subject: to, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	err := s.post(ctx, []byte(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+protocolVersion+
		`","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`), false)
	if err == nil {
		err = s.post(ctx, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`), true)
	}
	return s, err
}

func (s *session) post(ctx context.Context, body []byte, notification bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Authorization": {"Bearer " + s.token}, "Mcp-Protocol-Version": {protocolVersion},
	}
	if s.id != "" {
		request.Header.Set("Mcp-Session-Id", s.id)
	}
	if notification {
		request.Header.Set(notificationHeader, "1")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if s.id == "" {
		s.id = response.Header.Get("Mcp-Session-Id")
	}
	s.answer.Reset()
	_, err = s.answer.ReadFrom(response.Body)
	if s.read += s.answer.Len(); err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s: %.300s", s.name, response.Status, &s.answer)
	}
	return err
}

// repeat sends a request until the time is up, and returns how long each took. Every answer must hold want.
func (s *session) repeat(ctx context.Context, request, want []byte, until time.Time) ([]time.Duration, error) {
	var times []time.Duration
	for began := time.Now(); began.Before(until) || len(times) == 0; began = time.Now() {
		if err := s.post(ctx, request, false); err != nil {
			return nil, err
		}
		times = append(times, time.Since(began))
		if !bytes.Contains(s.answer.Bytes(), want) {
			return nil, fmt.Errorf("%s gave a wrong answer: %.300s", s.name, &s.answer)
		}
	}
	return times, nil
}

// echo calls the echo tool with a text of this size until the time is up.
func (s *session) echo(ctx context.Context, size int, until time.Time) ([]time.Duration, error) {
	text := `"` + strings.Repeat("abcdefg ", size/8) + `"`
	request := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + s.tool + `","arguments":{"text":` + text + `}}}`
	return s.repeat(ctx, []byte(request), []byte(text), until)
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

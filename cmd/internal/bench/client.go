package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const (
	notificationHeader = "Bench-Notification"

	// A client of either era can be asked for input, as most can.
	capabilities, clientInfo = `{"elicitation":{}}`, `{"name":"bench","version":"1"}`
	statelessMeta            = `,"_meta":{"` + mcpwire.MetaVersion + `":"` + mcpwire.StatelessVersion + `","` +
		mcpwire.MetaCapabilities + `":` + capabilities + `,"` + mcpwire.MetaClientInfo + `":` + clientInfo + `}`
)

// subject is something that is measured.
type subject struct {
	name, url, token, tool string
	// era is the client's.
	era mcpwire.Era
}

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
	if to.era == mcpwire.Stateless {
		s.id = rand.Text() // With a name, it gets a server of its own, as a legacy session does.
		return s, nil
	}
	err := s.post(ctx, []byte(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"`+mcpwire.LegacyVersion+
		`","capabilities":`+capabilities+`,"clientInfo":`+clientInfo+`}}`), false)
	if err == nil {
		err = s.post(ctx, []byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`), true)
	}
	return s, err
}

func (s *session) header() http.Header {
	header := http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Authorization": {"Bearer " + s.token}, mcpwire.HeaderVersion: {mcpwire.LegacyVersion},
	}
	if s.era == mcpwire.Stateless {
		header[mcpwire.HeaderVersion], header["Fentaris-Session"] = []string{mcpwire.StatelessVersion}, []string{s.id}
		header[mcpwire.HeaderMethod], header[mcpwire.HeaderName] = []string{mcpwire.MethodCallTool}, []string{s.tool}
	} else if s.id != "" {
		header[mcpwire.HeaderSession] = []string{s.id}
	}
	return header
}

func (s *session) post(ctx context.Context, body []byte, notification bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if request.Header = s.header(); notification {
		request.Header.Set(notificationHeader, "1")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if s.id == "" {
		s.id = response.Header.Get(mcpwire.HeaderSession)
	}
	s.answer.Reset()
	_, err = s.answer.ReadFrom(response.Body)
	if s.read += s.answer.Len(); err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s answered %s: %.300s", s.name, response.Status, &s.answer)
	}
	return err
}

// end closes a legacy session. The stateless era has no way to.
func (s *session) end(ctx context.Context) error {
	defer s.client.CloseIdleConnections()
	if s.era == mcpwire.Stateless {
		return nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, s.url, nil)
	if err != nil {
		return err
	}
	request.Header = s.header()
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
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

// repeatCall is repeat for the subject's tool.
func (s *session) repeatCall(ctx context.Context, arguments string, want []byte, until time.Time) ([]time.Duration, error) {
	params := `"name":"` + s.tool + `","arguments":` + arguments
	if s.era == mcpwire.Stateless {
		params += statelessMeta
	}
	return s.repeat(ctx, []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{`+params+`}}`), want, until)
}

// echo has a text of this size sent back until the time is up.
func (s *session) echo(ctx context.Context, size int, until time.Time) ([]time.Duration, error) {
	text := `"` + strings.Repeat("abcdefg ", size/8) + `"`
	return s.repeatCall(ctx, `{"text":`+text+`}`, []byte(text), until)
}

// query asks for a result of this many bytes of rows until the time is up.
func (s *session) query(ctx context.Context, size int, until time.Time) ([]time.Duration, error) {
	text, _, _ := bytes.Cut(rowsResult(size), []byte(`,"structuredContent"`)) // The SDK's bridge reorders what follows.
	times, err := s.repeatCall(ctx, fmt.Sprintf(`{"rows":%d}`, size), text, until)
	if err == nil && s.answer.Len() < size-size/50 {
		err = fmt.Errorf("%s gave only %d bytes", s.name, s.answer.Len())
	}
	return times, err
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

package upstream

import (
	"context"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// TokenSource gives an HTTP server's bearer token. Its methods are called concurrently, and their errors reach the
// caller unchanged, as the failure of a request that did not run.
type TokenSource interface {
	// Token returns the one to send, or "" for none.
	Token(ctx context.Context) (string, error)
	// Refused returns a token with which to send the request once more. With neither that nor an error, the server's
	// answer stands.
	Refused(ctx context.Context, refusal Refusal) (string, error)
	// Accepted hears that the server has taken a request.
	Accepted()
}

// Refusal is a server's answer of 401 or 403.
type Refusal struct {
	Status int
	// Token is the one that was sent, and Challenges are the values of WWW-Authenticate.
	Token      string
	Challenges []string
	// Resent marks a request that is not sent a third time.
	Resent bool
}

// The values of a call's delivery.
const (
	mayBeSent int32 = iota
	awaitsToken
	givenUp
)

// move changes the delivery of a call, which may be nil, and reports false if it has been given up.
func (c *call) move(from, to int32) bool { return c == nil || c.delivery.CompareAndSwap(from, to) }

// do makes an HTTP request that belongs to no call.
func (r *remote) do(ctx context.Context, method, address string, header http.Header, body []byte) (*http.Response, *failure) {
	return r.deliver(ctx, nil, method, address, header, body)
}

// deliver makes an HTTP request with the launch's token, and once more with a new one if that is refused: a request that
// is answered with 401 did not run.
func (r *remote) deliver(ctx context.Context, c *call, method, address string, header http.Header, body []byte) (*http.Response, *failure) {
	tokens := r.conn.launch.Tokens
	if tokens == nil {
		return r.request(ctx, method, address, header, body)
	}
	c.move(mayBeSent, awaitsToken)
	token, err := tokens.Token(ctx)
	if last := r.lastToken.Load(); err != nil && last != nil && method == http.MethodDelete {
		token, err = *last, nil // The account has been replaced or ended, and its session must end too.
	}
	for resent := false; err == nil; resent = true {
		if wanted := c.move(awaitsToken, mayBeSent); !wanted {
			return nil, interrupted(ctx)
		}
		if last := r.lastToken.Load(); last == nil || *last != token {
			r.lastToken.Store(new(token))
		}
		if token != "" {
			header.Set("Authorization", "Bearer "+token)
		}
		response, f := r.request(ctx, method, address, header, body)
		switch {
		// Many servers refuse the stream outside calls, or the end of a session, to any token.
		case f != nil, method != http.MethodPost && r.conn.greeting.Load() != nil:
			return response, f
		case response.StatusCode/100 == 2:
			tokens.Accepted()
			return response, nil
		case response.StatusCode != http.StatusUnauthorized && response.StatusCode != http.StatusForbidden:
			return response, nil
		}
		c.move(mayBeSent, awaitsToken)
		token, err = tokens.Refused(ctx, Refusal{Status: response.StatusCode, Token: token, Challenges: response.Header.Values("WWW-Authenticate"), Resent: resent})
		if err == nil && (token == "" || resent || response.StatusCode != http.StatusUnauthorized) {
			c.move(awaitsToken, mayBeSent)
			return response, nil
		}
		_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, edgeBytes)) // This frees the connection.
		_ = response.Body.Close()
		header = header.Clone() // The transport may still be reading it.
	}
	if ctx.Err() != nil {
		return nil, interrupted(ctx)
	}
	return nil, &failure{reason: reasonNoToken, text: "was left without a token", final: true, known: fault.From(err, r.conn.config.Code)}
}

// keptTokens is how many of a server's tokens are masked. An answer may come long after its token was replaced.
const keptTokens = 4

// sentTokens are the last that a server was given. A nil one has none.
type sentTokens struct {
	mu     sync.Mutex
	tokens []string
	// extended is base with the tokens, or zero.
	base, extended Mask
}

func (s *sentTokens) learn(token string, err error) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token != "" && !slices.Contains(s.tokens, token) {
		s.tokens, s.extended = append(s.tokens[max(len(s.tokens)-keptTokens+1, 0):], token), Mask{}
	}
	return token, err
}

// extend adds the tokens to a mask.
func (s *sentTokens) extend(base Mask) Mask {
	if s == nil {
		return base
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.tokens) == 0 {
		return base
	}
	if s.base != base || s.extended == (Mask{}) {
		pieces := redact.Pieces(s.tokens...)
		s.base, s.extended = base, Mask{Secrets: base.Secrets.With(pieces...), All: base.All.With(pieces...), Strict: base.Strict}
	}
	return s.extended
}

// maskedTokens has each token masked before it is sent.
type maskedTokens struct {
	TokenSource
	sent *sentTokens
}

func (m maskedTokens) Token(ctx context.Context) (string, error) {
	return m.sent.learn(m.TokenSource.Token(ctx))
}

func (m maskedTokens) Refused(ctx context.Context, refusal Refusal) (string, error) {
	return m.sent.learn(m.TokenSource.Refused(ctx, refusal))
}

// redactor is the launch's, with its tokens.
func (l *Launch) redactor() *redact.Redactor { return l.sent.extend(Mask{All: l.Redactor}).All }

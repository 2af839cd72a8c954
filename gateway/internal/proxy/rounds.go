package proxy

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// maxRounds bounds the calls of one session that wait for their client to come back.
const maxRounds = 256

var errStaleState = mcpwire.Errorf(mcpwire.CodeInvalidParams,
	"the requestState has expired, has been used, or belongs to another request: send the request again without it")

// requestState is what a stateless client carries from an input_required result to its next request. It is sealed,
// and opens only for the same session, method, name and arguments.
type requestState struct {
	// Server is the server's own requestState.
	Server  jsontext.Value `json:"server,omitzero"`
	Place   string         `json:"place"`
	Expires time.Time      `json:"expires"`
	// Round names what the session keeps for this state.
	Round  string `json:"round,omitzero"`
	Parked bool   `json:"parked,omitzero"`
}

// round is the part of a waiting call that can be used only once. A state that is sent a second time finds none, and
// so is limited and approved as a new call would be.
type round struct {
	approved []string
	counted  bool
	parked   *parked
	expires  time.Time
}

func (r *round) abandon(why *ending) {
	if r.parked != nil {
		r.parked.discard(why)
	}
}

// newSealer has a key that never leaves this process: every request of a session comes to its home.
func newSealer() cipher.AEAD {
	key := make([]byte, 32)
	_, _ = rand.Read(key)          // It cannot fail,
	block, _ := aes.NewCipher(key) // nor can these, with a key of this size.
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	return sealer
}

// binding identifies the request. A client may write the same arguments in another order or layout.
func (c *call) binding() []byte {
	arguments := c.arguments.Clone()
	if arguments.Canonicalize(jsontext.CanonicalizeRawInts(false)) != nil {
		arguments = c.arguments
	}
	if string(arguments) == "{}" {
		arguments = nil
	}
	return fmt.Appendf(nil, "%q %q %q %q %q %x", c.session.id, c.Principal.User, c.method, c.mcp, c.name, sha256.Sum256(arguments))
}

// suspend gives an input_required result the gateway's own requestState.
func (c *call) suspend(result jsontext.Value) (jsontext.Value, error) {
	state := requestState{
		Server: mcpwire.Get(result, "requestState"), Place: c.place.String(),
		Expires: time.Now().Add(c.proxy.Limits.Input), Parked: c.parked != nil,
	}
	if c.parked != nil || c.counted {
		state.Round = rand.Text()
		if err := c.session.keepRound(state.Round, &round{c.approved, c.counted, c.parked, state.Expires}); err != nil {
			return nil, err
		}
	}
	plain, err := json.Marshal(state, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	c.suspended = true
	sealed := base64.RawURLEncoding.EncodeToString(c.proxy.sealer.Seal(nil, nil, plain, c.binding()))
	return mcpwire.Edit(result, mcpwire.Member{Name: "requestState", Value: mcpwire.Quote(sealed)}), nil
}

// resume opens the requestState of a continuation. No server is ever given one that the gateway did not seal.
func (c *call) resume() error {
	if c.state == nil || c.state.Kind() == 'n' {
		return nil
	}
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(mcpwire.String(c.state))
	if err != nil {
		return errStaleState
	}
	var state requestState
	plain, err := c.proxy.sealer.Open(nil, nil, sealed, c.binding())
	if err != nil || json.Unmarshal(plain, &state, jsontext.AllowInvalidUTF8(true)) != nil || time.Now().After(state.Expires) {
		return errStaleState
	}
	if kind := c.responses.Kind(); kind != 0 && kind != '{' && state.Parked {
		return mcpwire.Errorf(mcpwire.CodeInvalidParams, `"inputResponses" must be an object`)
	}
	if kept := c.session.takeRound(state.Round); kept != nil {
		c.approved, c.counted, c.parked = kept.approved, kept.counted, kept.parked
	} else if state.Parked {
		return errStaleState
	}
	c.resumed = &state
	return nil
}

func (s *Session) keepRound(id string, r *round) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended != nil:
		return s.ended.fault()
	case len(s.rounds) >= maxRounds:
		return fault.New(fault.RateLimited, "%d calls of this session wait for input, which is the limit: answer some.", maxRounds).
			With(fault.Details{Reason: "concurrency", Indeterminate: true})
	case s.rounds == nil:
		s.rounds = map[string]*round{}
	}
	if s.rounds[id] = r; r.parked != nil {
		s.account.requests.Add(1) // No request counts for it until its client comes back.
	}
	return nil
}

func (s *Session) takeRound(id string) *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.removeRound(id)
}

// removeRound is takeRound for one who holds the lock.
func (s *Session) removeRound(id string) *round {
	r := s.rounds[id]
	if delete(s.rounds, id); r != nil && r.parked != nil {
		s.account.requests.Add(-1)
	}
	return r
}

func (s *Session) parkedCalls() (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rounds {
		if r.parked != nil {
			count++
		}
	}
	return count
}

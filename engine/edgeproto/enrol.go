package edgeproto

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fentaris/fentaris-go/engine/fault"
)

// DiscoveryPath is where, under a gateway's origin, a GET gives its Discovery.
const DiscoveryPath = "/.well-known/fentaris-edge"

// The routes under the base URL. PathLink is the WebSocket and PathVerify a page; the others take a POST of JSON.
const (
	PathChallenge = "/challenge"
	PathAuthorize = "/device/authorize"
	PathPoll      = "/device/poll"
	PathVerify    = "/verify"
	PathEnrol     = "/enroll"
	PathRefresh   = "/refresh"
	PathRevoke    = "/revoke"
	PathLink      = "/ws"
)

// Discovery says where a gateway's device routes are.
type Discovery struct {
	BaseURL string `json:"base_url"`
}

// Challenge is a value for a device to sign, once and soon.
type Challenge struct {
	Nonce string `json:"nonce"`
}

// Proof shows that the sender holds a device's key.
type Proof struct {
	PublicKey ed25519.PublicKey `json:"public_key"`
	Nonce     string            `json:"nonce"`
	Signature []byte            `json:"signature"`
}

// Prove signs a nonce for the route at path. The proof is good for no other route.
func Prove(key ed25519.PrivateKey, path, nonce string) Proof {
	return Proof{PublicKey: key.Public().(ed25519.PublicKey), Nonce: nonce, Signature: ed25519.Sign(key, signed(path, nonce))}
}

// Verify checks the signature. Whether the nonce is fresh is for its issuer to say.
func (p Proof) Verify(path string) bool {
	return len(p.PublicKey) == ed25519.PublicKeySize && ed25519.Verify(p.PublicKey, signed(path, p.Nonce), p.Signature)
}

func signed(path, nonce string) []byte { return []byte("fentaris-edge\n" + path + "\n" + nonce) }

// DeviceID is the node id of the device that has this key. A revoked key never enrols again.
func DeviceID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(append([]byte("fentaris-edge-id\n"), key...))
	return hex.EncodeToString(sum[:16])
}

// Fingerprint is what the device shows and its approver compares.
func Fingerprint(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return "SHA256:" + base64.RawStdEncoding.EncodeToString(sum[:])
}

// Profile is what a device says of itself when it joins. It grants nothing.
type Profile struct {
	Name        string   `json:"name"`
	Description string   `json:"description,omitzero"`
	Tags        []string `json:"tags,omitempty"`
	// Platform is such as "linux/amd64".
	Platform string `json:"platform,omitzero"`
}

const (
	maxName        = 64
	maxDescription = 512
	maxLabels      = 32
)

var label = regexp.MustCompile(`^[\pL\pN][\pL\pN\pM_.:=/+-]*$`)

// isLabel counts outside the expression, where a counted repeat would cost every process megabytes at its start.
func isLabel(text string) bool { return utf8.RuneCountInString(text) <= 64 && label.MatchString(text) }

// Validate returns EDGE_INPUT_INVALID for a profile that no gateway accepts.
func (p Profile) Validate() error {
	invalid := func(field, format string, args ...any) error {
		return fault.New(fault.InputInvalid, format, args...).With(fault.Details{Field: field})
	}
	switch {
	case p.Name == "" || p.Name != strings.TrimSpace(p.Name) || !isLine(p.Name, maxName):
		return invalid("name", "a device's name is 1 to %d printable characters, with no space at either end.", maxName)
	case !isLine(p.Description, maxDescription):
		return invalid("description", "a device's description is one line of at most %d printable characters.", maxDescription)
	case len(p.Tags) > maxLabels:
		return invalid("tags", "a device has at most %d tags.", maxLabels)
	case p.Platform != "" && !isLabel(p.Platform):
		return invalid("platform", `a platform is written such as "linux/amd64".`)
	}
	for _, tag := range p.Tags {
		if !isLabel(tag) {
			return invalid("tags", "%.70q is not a tag: use up to 64 letters, digits and _ . : = / + -, starting with a letter or digit.", tag)
		}
	}
	return nil
}

func isLine(s string, most int) bool {
	return utf8.ValidString(s) && utf8.RuneCountInString(s) <= most &&
		!strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

// AuthorizeRequest starts an enrolment that a person approves.
type AuthorizeRequest struct {
	Proof   Proof   `json:"proof"`
	Profile Profile `json:"profile"`
}

// Authorization is an enrolment that waits for approval. The device shows UserCode and keeps DeviceCode to itself.
type Authorization struct {
	DeviceCode      string `json:"device_code"`
	UserCode        string `json:"user_code"`
	VerificationURL string `json:"verification_url"`
	ExpiresIn       Millis `json:"expires_in_ms"`
	// Interval is how long to wait between polls.
	Interval Millis `json:"interval_ms"`
}

// PollRequest asks whether an enrolment was approved. One that was denied or has expired gets a Refusal.
type PollRequest struct {
	DeviceCode string `json:"device_code"`
}

// PollResult answers a PollRequest.
type PollResult struct {
	Approved bool `json:"approved"`
}

// EnrolRequest enrols a key with an approved device code or a join token. A key that is enrolled already needs
// neither, and gets its enrolment again, so a lost reply costs nothing.
type EnrolRequest struct {
	Proof      Proof  `json:"proof"`
	DeviceCode string `json:"device_code,omitzero"`
	JoinToken  string `json:"join_token,omitzero"`
	// Profile goes with a join token. With a device code, the profile that was approved counts.
	Profile Profile `json:"profile,omitzero"`
}

// Enrolment is a device's place in a tenant.
type Enrolment struct {
	DeviceID string   `json:"device_id"`
	Tenant   string   `json:"tenant"`
	Name     string   `json:"name"`
	Owner    string   `json:"owner,omitzero"`
	Pools    []string `json:"pools,omitempty"`
	Tokens   Tokens   `json:"tokens"`
}

// Tokens are useless without the device's key. Each new pair ends the one before.
type Tokens struct {
	Access           string `json:"access_token"`
	AccessExpiresIn  Millis `json:"access_expires_in_ms"`
	Refresh          string `json:"refresh_token"`
	RefreshExpiresIn Millis `json:"refresh_expires_in_ms"`
}

// RefreshRequest asks for new tokens. A refresh token works once; with none, the proof alone is enough.
type RefreshRequest struct {
	Proof        Proof  `json:"proof"`
	RefreshToken string `json:"refresh_token,omitzero"`
}

// RevokeRequest ends the sender's own enrolment. Repeating it is no error.
type RevokeRequest struct {
	Proof Proof `json:"proof"`
}

// Reason says why a gateway refused a request or ended a link.
type Reason string

// The reasons. An agent treats one that it does not know as passing.
const (
	// ReasonRevoked and ReasonUnknownDevice end the enrolment. To join again takes a new key.
	ReasonRevoked       Reason = "revoked"
	ReasonUnknownDevice Reason = "unknown_device"
	// ReasonVersion means that the two sides share no protocol version.
	ReasonVersion Reason = "unsupported_version"

	// ReasonBadToken is for an access, refresh or join token that is wrong, spent or expired.
	ReasonBadToken     Reason = "invalid_token"
	ReasonBadProof     Reason = "invalid_proof"
	ReasonBadRequest   Reason = "invalid_request"
	ReasonDenied       Reason = "access_denied"
	ReasonExpired      Reason = "expired_code"
	ReasonNameConflict Reason = "name_conflict"

	// ReasonDisabled lasts while the device's owner is disabled.
	ReasonDisabled Reason = "owner_disabled"
	// ReasonReplaced means that a newer link of the same device took over.
	ReasonReplaced Reason = "replaced"
	// ReasonClone means that another running agent has the same key, and keeps the link.
	ReasonClone Reason = "clone"
	// ReasonDisconnected is an operator's doing.
	ReasonDisconnected Reason = "disconnected"
	// ReasonDraining means that this gateway is stopping. Another may be up.
	ReasonDraining Reason = "draining"
	// ReasonProtocol means that the agent broke the protocol.
	ReasonProtocol    Reason = "protocol_error"
	ReasonBusy        Reason = "slow_down"
	ReasonUnavailable Reason = "unavailable"
)

// Refusal is the body of a refused request, and the last message of a link that the gateway ends.
type Refusal struct {
	Reason  Reason `json:"error"`
	Message string `json:"message"`
	// RetryAfter is the least time to wait before trying again.
	RetryAfter Millis `json:"retry_after_ms,omitzero"`
}

// Refuse returns a Refusal with a formatted message.
func Refuse(reason Reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string {
	if r.Reason == ReasonNameConflict {
		return string(fault.NameConflict) + ": " + r.Message
	}
	return r.Message
}

// Final reports whether connecting again cannot help, so that the agent should exit.
func (r *Refusal) Final() bool {
	return r.Reason == ReasonRevoked || r.Reason == ReasonUnknownDevice || r.Reason == ReasonVersion
}

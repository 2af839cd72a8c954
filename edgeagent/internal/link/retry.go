package link

import (
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/syncs"
)

// longestAsked caps the wait that a gateway may ask for.
const longestAsked = 10 * time.Minute

// isClone reports whether another agent has this one's key. A link that is replaced while it is still open can only
// have been replaced by another machine.
func isClone(err error) bool {
	return edgeproto.Refused(err, edgeproto.ReasonClone) || edgeproto.Refused(err, edgeproto.ReasonReplaced)
}

// pause is the wait before the next attempt. It is spread at random, so that a fleet does not return all at once.
func pause(first time.Duration, failures int, cause error) time.Duration {
	longest := syncs.Backoff(first, 32*first, failures) // A whole fleet is back within 30 seconds of its gateway.
	if isClone(cause) {
		longest = syncs.Backoff(64*first, 512*first, failures)
	}
	wait := longest/2 + rand.N(longest/2+1)
	if refusal, ok := errors.AsType[*edgeproto.Refusal](cause); ok {
		wait = max(wait, min(refusal.RetryAfter.Duration(), longestAsked))
	}
	return wait
}

// Explain words a failure to reach the gateway, with the next step where there is one.
func Explain(err error) string {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case isClone(err):
		return "another machine is connected with this device's key, as happens when a disk is cloned: on the copy, delete the state folder and join again"
	case untrusted:
		return "the gateway's certificate comes from an authority that this machine does not trust: join with --ca-file FILE"
	case errors.Is(err, io.EOF):
		return "the connection to the gateway closed"
	}
	return err.Error()
}

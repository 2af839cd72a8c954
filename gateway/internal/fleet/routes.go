package fleet

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/enrol"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

// bodyTimeout bounds the wait for a stranger's request body.
const bodyTimeout = 15 * time.Second

func (f *Fleet) basePath() string { return f.options.Catalog.Current().Catalog.Gateway.BasePath }

// baseURL comes from the public origin alone, never from a request.
func (f *Fleet) baseURL() string { return f.options.Origin() + f.basePath() }

// Handles reports whether a path is one of the device routes.
func (f *Fleet) Handles(path string) bool {
	rest, under := strings.CutPrefix(path, f.basePath())
	return path == edgeproto.DiscoveryPath || (under && strings.HasPrefix(rest, "/"))
}

// IsVerification reports whether a path is the page where a person approves a device. Unless the console takes it
// over, ServeHTTP answers it with the command to run.
func (f *Fleet) IsVerification(path string) bool { return path == f.basePath()+edgeproto.PathVerify }

// ServeHTTP serves the device routes.
func (f *Fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if edgeproto.CheckURL(f.options.Origin()) != nil {
		f.writeRefusal(w, edgeproto.Refuse(edgeproto.ReasonBadRequest,
			"this gateway has no address that is safe for devices: its operator must set public_origin to an https address"))
		return
	}
	if err := f.options.DB.Fresh(); err != nil {
		f.writeRefusal(w, err)
		return
	}
	switch r.Method + " " + strings.TrimPrefix(r.URL.Path, f.basePath()) {
	case "GET " + edgeproto.DiscoveryPath:
		writeJSON(w, http.StatusOK, edgeproto.Discovery{BaseURL: f.baseURL()})
	case "GET " + edgeproto.PathLink:
		f.serveLink(w, r)
	case "GET " + edgeproto.PathVerify:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "To approve a device, run this with the code that it shows:\n\n    fentaris edge approve CODE")
	case "POST " + edgeproto.PathChallenge:
		writeJSON(w, http.StatusOK, f.Enrolment.Challenge())
	case "POST " + edgeproto.PathAuthorize:
		serveJSON(f, w, r, func(ctx context.Context, request edgeproto.AuthorizeRequest) (edgeproto.Authorization, error) {
			answer, err := f.Enrolment.Authorize(ctx, request, f.senderOf(r))
			answer.VerificationURL = f.baseURL() + edgeproto.PathVerify
			return answer, err
		})
	case "POST " + edgeproto.PathPoll:
		serveJSON(f, w, r, f.Enrolment.Poll)
	case "POST " + edgeproto.PathEnrol:
		serveJSON(f, w, r, f.Enrolment.Enrol)
	case "POST " + edgeproto.PathRefresh:
		serveJSON(f, w, r, f.Enrolment.Refresh)
	case "POST " + edgeproto.PathRevoke:
		serveJSON(f, w, r, f.revokeSelf)
	default:
		writeJSON(w, http.StatusNotFound, edgeproto.Refuse(edgeproto.ReasonBadRequest, "there is no such device route"))
	}
}

func (f *Fleet) senderOf(r *http.Request) enrol.Sender {
	from := enrol.Sender{Address: peer.Address(r, f.options.Catalog.Current().Catalog.Gateway.TrustedProxies)}
	if from.Address == peer.Address(r, nil) {
		from.Claimed, _ = peer.Claimed(r)
	}
	return from
}

func serveJSON[In, Out any](f *Fleet, w http.ResponseWriter, r *http.Request, serve func(context.Context, In) (Out, error)) {
	var in In
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // An embedder's server may not support it.
	if err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, edgeproto.MaxBody), &in); err != nil {
		f.writeRefusal(w, edgeproto.Refuse(edgeproto.ReasonBadRequest, "the request is malformed or over %d KiB", edgeproto.MaxBody>>10))
		return
	}
	_ = control.SetReadDeadline(time.Time{})
	out, err := serve(r.Context(), in)
	if err != nil {
		f.writeRefusal(w, err)
		return
	}
	writeJSON(w, http.StatusOK, out)
}

func (f *Fleet) writeRefusal(w http.ResponseWriter, err error) {
	refusal, status := f.refusalFor(err), http.StatusBadRequest
	switch refusal.Reason {
	case edgeproto.ReasonBadToken, edgeproto.ReasonBadProof, edgeproto.ReasonUnknownDevice:
		status = http.StatusUnauthorized
	case edgeproto.ReasonRevoked, edgeproto.ReasonDisabled, edgeproto.ReasonDenied:
		status = http.StatusForbidden
	case edgeproto.ReasonNameConflict:
		status = http.StatusConflict
	case edgeproto.ReasonBusy:
		status = http.StatusTooManyRequests
	case edgeproto.ReasonUnavailable, edgeproto.ReasonDraining:
		status = http.StatusServiceUnavailable
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt(int64(refusal.RetryAfter+999)/1000, 10))
	}
	writeJSON(w, status, refusal)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, value, jsontext.AllowInvalidUTF8(true)) // The device has gone, and will ask again.
}

package profiler

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const service = "profile"

// reply is one gateway's answer to another: a profile, or a refusal with its status.
type reply struct {
	Profile adminapi.Profile `json:"profile,omitzero"`
	Status  int              `json:"status,omitzero"`
	Refusal string           `json:"refusal,omitzero"`
}

// ask has another gateway take the profile. That one stops when this one no longer waits.
func (p *Profiler) ask(ctx context.Context, request adminapi.ProfileRequest) (none adminapi.Profile, _ error) {
	if !p.node.Alive(request.Gateway) {
		running := slices.Sorted(slices.Values(append(p.node.Others(), p.node.ID())))
		return none, refuse(http.StatusNotFound, "no running gateway has the id %.64q, and a restart changes it: choose from %s", request.Gateway, strings.Join(running, ", "))
	}
	question, err := json.Marshal(request)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.stopping, cancel)()
	var answered reply
	answer, err := p.node.Ask(ctx, request.Gateway, service, question)
	if err == nil {
		err = json.Unmarshal(answer, &answered)
	}
	switch {
	case err != nil && p.stopping.Err() != nil:
		return none, p.errStopping()
	case err != nil:
		return none, refuse(http.StatusServiceUnavailable, "gateway %s gave no profile (%v): check that it is running, and upgrade it if it has an older release", request.Gateway, err)
	case answered.Status != 0:
		return none, refuse(answered.Status, "%s", answered.Refusal)
	}
	return answered.Profile, nil
}

// answer serves a gateway that has checked its caller's role, and that audits the profile.
func (p *Profiler) answer(ctx context.Context, question []byte) ([]byte, error) {
	var request adminapi.ProfileRequest
	if err := json.Unmarshal(question, &request, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	request.Gateway = "" // It is never passed on again.
	profile, err := p.Take(ctx, request)
	if refusal, ok := errors.AsType[*adminapi.Error](err); ok {
		return json.Marshal(reply{Status: refusal.Status, Refusal: refusal.Message})
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(reply{Profile: profile})
}

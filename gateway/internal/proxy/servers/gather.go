package servers

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/health"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

const (
	service = "servers"
	// askTimeout is how long another gateway may take to answer, and recheckWait how much longer if it probes first.
	askTimeout  = 2 * time.Second
	recheckWait = 2 * time.Second
)

// place is one MCP in the cloud, with no DeviceID, or on one device.
type place struct {
	MCP      string `json:"mcp"`
	DeviceID string `json:"device_id,omitzero"`
}

func placeOf(state health.State) place { return place{state.MCP, state.DeviceID} }

// question is what one gateway asks another.
type question struct {
	// MCP is empty for all, and User for everyone's counts.
	MCP  string `json:"mcp,omitzero"`
	User string `json:"user,omitzero"`
	// Probe has the MCP probed in the cloud first, as User if it is each person's own.
	Probe bool `json:"probe,omitzero"`
	// Outdated lists the failures of the asked gateway that a later success elsewhere calls into doubt.
	Outdated []health.State `json:"outdated,omitempty"`
}

// report is one gateway's answer.
type report struct {
	States    []health.State `json:"states"`
	Counts    []health.Count `json:"counts"`
	Manifests []listed       `json:"manifests"`
}

// listed is what a gateway has found in one manifest, and in the results of the servers that have it.
type listed struct {
	Places   []place            `json:"places"`
	Findings []adminapi.Finding `json:"findings"`
}

// gateways lists this one first.
func (m *Monitor) gateways() []string { return append([]string{m.Node.ID()}, m.Node.Others()...) }

func (m *Monitor) ask(ctx context.Context, gateway string, q question) (r report, err error) {
	if gateway == m.Node.ID() {
		return m.report(ctx, q), nil
	}
	request, err := json.Marshal(q, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return r, err
	}
	answer, err := m.Node.Ask(ctx, gateway, service, request)
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(answer, &r)
	return r, err
}

func (m *Monitor) answer(ctx context.Context, request []byte) ([]byte, error) {
	var q question
	if err := json.Unmarshal(request, &q); err != nil {
		return nil, err
	}
	r := m.report(ctx, q)
	// Every gateway has the devices' own reports.
	r.States = slices.DeleteFunc(r.States, func(s health.State) bool {
		if s.Failure != nil {
			return s.Failure.IsReported()
		}
		return s.DeviceID != "" && s.Answered.IsZero() && s.Probed.IsZero() && !s.Recovered
	})
	return json.Marshal(r, jsontext.AllowInvalidUTF8(true))
}

func (m *Monitor) report(ctx context.Context, q question) report {
	if q.Probe {
		m.probeCloud(ctx, q.MCP, q.User)
	}
	m.recheck(ctx, q.Outdated)
	r := report{States: m.Tracker.States(q.MCP), Counts: m.Tracker.Counts(q.User)}
	places := map[*manifest.Index][]place{}
	for _, state := range r.States {
		if state.DeviceID == "" && state.Tried || !state.Answered.IsZero() {
			index := m.indexAt(ctx, placeOf(state))
			places[index] = append(places[index], placeOf(state))
		}
	}
	for index, at := range places {
		if findings := findingsOf(index); len(findings) > 0 {
			r.Manifests = append(r.Manifests, listed{at, findings})
		}
	}
	return r
}

// indexAt starts nothing, and is nil where nothing has been listed.
func (m *Monitor) indexAt(ctx context.Context, at place) (index *manifest.Index) {
	if at.DeviceID != "" {
		index, _ = m.Router.Devices.Manifest(ctx, backend.Route{MCP: at.MCP, DeviceID: at.DeviceID}, manifest.Tools)
	} else if snapshot := m.Catalog.Current(); snapshot.Catalog.MCPs[at.MCP] != nil {
		for _, source := range m.Router.Cloud.Sources(ctx, live.Viewer{Snapshot: snapshot}, catalog.Cloud, []string{at.MCP}, backend.Cached) {
			index = source.Index
		}
	}
	return index
}

func findingsOf(index *manifest.Index) (findings []adminapi.Finding) {
	if index == nil {
		return nil
	}
	for _, found := range index.Findings() {
		findings = append(findings, adminapi.Finding(found))
	}
	return findings
}

// recheck takes another gateway's success for its own, except where this one could not start or reach a cloud server:
// it may lack a program, a secret or a route that the other has, so it tries again.
func (m *Monitor) recheck(ctx context.Context, outdated []health.State) {
	ctx, cancel := context.WithTimeout(ctx, recheckWait)
	defer cancel()
	var probes sync.WaitGroup
	for _, state := range outdated {
		switch {
		case state.Failure == nil:
		case state.DeviceID == "" && state.Failure.Kind == health.AtStart && !m.Catalog.Current().Personal[state.MCP]:
			probes.Go(func() { m.probeCloud(ctx, state.MCP, "") })
		default:
			m.Tracker.Retract(state)
		}
	}
	probes.Wait()
}

// survey is the reports of all gateways that have answered.
type survey struct {
	reports map[string]report
	// states holds, for each place, each gateway's state of it.
	states map[place][]stateAt
	silent int
}

type stateAt struct {
	*health.State
	gateway string
}

// gather asks every gateway, and then once more those whose failures may be over.
func (m *Monitor) gather(ctx context.Context, q question) *survey {
	questions := map[string]question{}
	for _, gateway := range m.gateways() {
		questions[gateway] = q
	}
	s := &survey{reports: m.askAll(ctx, questions, askTimeout)}
	s.silent = len(questions) - len(s.reports)
	s.index()

	clear(questions)
	for _, states := range s.states {
		for _, state := range states {
			if state.Failure != nil && slices.ContainsFunc(states, func(other stateAt) bool { return state.IsOutdatedBy(*other.State) }) {
				questions[state.gateway] = question{MCP: q.MCP, User: q.User, Outdated: append(questions[state.gateway].Outdated, *state.State)}
			}
		}
	}
	if len(questions) > 0 {
		maps.Copy(s.reports, m.askAll(ctx, questions, askTimeout+recheckWait))
		s.index()
	}
	return s
}

func (m *Monitor) askAll(ctx context.Context, questions map[string]question, limit time.Duration) map[string]report {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reports := map[string]report{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for gateway, q := range questions {
		asking.Go(func() {
			if r, err := m.ask(ctx, gateway, q); err == nil {
				mu.Lock()
				defer mu.Unlock()
				reports[gateway] = r
			}
		})
	}
	asking.Wait()
	return reports
}

func (s *survey) index() {
	most := 0
	for _, r := range s.reports {
		most = max(most, len(r.States))
	}
	s.states = make(map[place][]stateAt, most)
	for gateway, r := range s.reports {
		for i := range r.States {
			at := placeOf(r.States[i])
			s.states[at] = append(s.states[at], stateAt{&r.States[i], gateway})
		}
	}
}

func (s *survey) state(at place) health.State { return merge(s.states[at]) }

func merge(states []stateAt) health.State {
	all := make([]health.State, 0, 4)
	for _, state := range states {
		all = append(all, *state.State)
	}
	return health.Merge(all...)
}

// failingGateways returns those on which an MCP fails in the cloud, if it works on another.
func (s *survey) failingGateways(mcp string) (failing []string) {
	works := false
	for _, state := range s.states[place{MCP: mcp}] {
		if works = works || state.Status() == health.OK; state.Status() == health.Failing {
			failing = append(failing, state.gateway)
		}
	}
	if !works {
		return nil
	}
	slices.Sort(failing)
	return failing
}

func (s *survey) count(mcp, target string) (calls, errors int64) {
	for _, r := range s.reports {
		for _, count := range r.Counts {
			if count.MCP == mcp && count.Target == target {
				calls, errors = calls+count.Calls, errors+count.Errors
			}
		}
	}
	return calls, errors
}

// findings returns those of the places that are wanted, from all gateways.
func (s *survey) findings(wanted func(place) bool) (all []adminapi.Finding) {
	for _, r := range s.reports {
		for _, l := range r.Manifests {
			if slices.ContainsFunc(l.Places, wanted) {
				all = append(all, l.Findings...)
			}
		}
	}
	return all
}

package edgeagent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/control"
	"github.com/fentaris/fentaris-go/edgeagent/internal/serverlog"
	"github.com/fentaris/fentaris-go/edgeagent/internal/supervisor"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// Connection is how a device stands with its gateway.
type Connection string

// The states of a device.
const (
	NotEnrolled Connection = "not-enrolled"
	Revoked     Connection = "revoked"
	// Stopped means that the agent is not running.
	Stopped Connection = "stopped"
	// Connecting means that the agent is running and cannot reach the gateway, or has not yet.
	Connecting Connection = "connecting"
	Online     Connection = "online"
)

// Status is all that an owner needs to know of a device.
type Status struct {
	Enrolment
	Connection Connection `json:"status"`
	// Problem says why the device is not online, or what is wrong with its policy.
	Problem string `json:"problem,omitzero"`
	// Next is the owner's next step, if the device as a whole needs one.
	Next            string `json:"next,omitzero"`
	ProtocolVersion int    `json:"protocolVersion,omitzero"`
	// Credentials names where secrets are kept: "keyring" or "file", unless an adapter keeps them.
	Credentials string `json:"credentials"`
	// Sandbox says what enforces a grant, or starts with "not enforced".
	Sandbox string `json:"sandbox"`
	// SandboxGaps lists what a confined server can still do on this machine.
	SandboxGaps []string     `json:"sandboxGaps,omitempty"`
	StateDir    string       `json:"stateDir"`
	Deployments []Deployment `json:"deployments"`
}

// Deployment is one MCP that the gateway has placed on this device.
type Deployment struct {
	MCP string `json:"mcp"`
	// Readiness is "ready", or the reason why not. While no agent runs, "ready" means that nothing is known against it.
	Readiness string `json:"readiness"`
	Detail    string `json:"detail,omitzero"`
	Next      string `json:"next,omitzero"`
	// Grace is set while an earlier recipe serves in place of the desired one.
	Grace     bool `json:"grace,omitzero"`
	Workloads int  `json:"workloads"`
	// DataDir is the folder of path.data, in a Status, if the MCP uses one or has left one.
	DataDir string `json:"dataDir,omitzero"`
}

func newDeployment(mcp string, blocked *supervisor.Obstacle) Deployment {
	if blocked == nil {
		return Deployment{MCP: mcp, Readiness: string(edgeproto.Ready)}
	}
	deployment := Deployment{MCP: mcp, Readiness: string(blocked.Readiness), Detail: blocked.Detail, Next: supervisor.Next(mcp, blocked.Readiness)}
	if blocked.Readiness == edgeproto.Ready && blocked.Detail != "" {
		deployment.Next = supervisor.Next(mcp, edgeproto.SignInRequired)
	}
	return deployment
}

// Status reports on the device. It never touches the network.
func (a *Agent) Status(ctx context.Context) (Status, error) {
	enrolment, err := a.identity.Enrolment()
	enforcement := a.admitter.Enforcement()
	status := Status{Enrolment: publicEnrolment(enrolment), Credentials: a.options.Credentials.Kind(), Sandbox: enforcement.String(), StateDir: a.options.StateDir}
	if enforcement.Files {
		status.SandboxGaps = enforcement.Gaps
	}
	switch {
	case errors.Is(err, ErrNotEnrolled):
		status.Connection, status.Next = NotEnrolled, "run `fentaris edge join URL --name NAME`"
		return status, nil
	case errors.Is(err, ErrRevoked):
		status.Connection, status.Next = Revoked, "to enrol again, run `fentaris edge join "+enrolment.Gateway+" --name NAME`"
		return status, nil
	case err != nil:
		return Status{}, err
	}
	if _, err := a.admitter.Policy(); err != nil {
		status.Problem = err.Error()
	}
	now, err := a.ask(ctx, command{Verb: verbStatus})
	switch {
	case errors.Is(err, control.ErrNoAgent):
		status.Connection, status.Next = Stopped, "run `fentaris edge run`, or `fentaris edge service install` to keep it running"
		for _, desired := range supervisor.LoadDesired(a.options.StateDir).Deployments {
			status.Deployments = append(status.Deployments, newDeployment(desired.MCP, a.admitter.Assess(desired)))
		}
		a.addDataDirs(status.Deployments)
		return status, nil
	case err != nil:
		return Status{}, err
	case now.Online:
		status.Connection, status.ProtocolVersion = Online, now.Protocol
	default:
		status.Connection = Connecting
	}
	status.Name, status.Problem, status.Deployments = cmp.Or(now.Name, status.Name), cmp.Or(status.Problem, now.Problem), now.Deployments
	a.addDataDirs(status.Deployments)
	return status, nil
}

func (a *Agent) addDataDirs(deployments []Deployment) {
	keepsData := map[string]bool{}
	for _, desired := range supervisor.LoadDesired(a.options.StateDir).Deployments {
		keepsData[desired.MCP] = desired.Recipe.KeepsData()
	}
	for i, deployment := range deployments {
		dir := a.admitter.Store.DataDir(deployment.MCP)
		if _, err := os.Stat(dir); err == nil || keepsData[deployment.MCP] {
			deployments[i].DataDir = dir
		}
	}
}

// LogLine is a line of a server's standard error, without secrets and granted paths.
type LogLine struct {
	Time time.Time `json:"time"`
	MCP  string    `json:"mcp"`
	Text string    `json:"text"`
}

// Logs returns the kept lines of one MCP's servers, or of all when mcp is empty, oldest first.
func (a *Agent) Logs(mcp string) ([]LogLine, error) {
	if _, err := a.identity.Enrolment(); err != nil {
		return nil, err
	}
	desired := supervisor.LoadDesired(a.options.StateDir)
	names := []string{mcp}
	if mcp == "" {
		names = namesOf(desired)
	}
	var lines []LogLine
	for _, name := range names {
		kept, err := serverlog.Read(supervisor.LogPath(a.options.StateDir, name))
		if err != nil {
			return nil, err
		}
		for _, line := range kept {
			lines = append(lines, LogLine{line.Time, name, line.Text})
		}
	}
	if mcp != "" && lines == nil {
		_, err := find(desired, mcp)
		return nil, err
	}
	slices.SortStableFunc(lines, func(a, b LogLine) int { return a.Time.Compare(b.Time) })
	return lines, nil
}

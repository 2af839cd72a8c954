package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet/desired"
)

// evaluate decides what a device's report makes of an MCP that it should hold. A recipe serves only when the catalog,
// the device's status and its manifest all name it.
func evaluate(want *desired.Deployment, r *report) Deployment {
	d := Deployment{MCP: want.Name, Digest: want.Digest, Readiness: edgeproto.Pending}
	if !want.SupportedBy(r.Protocol) {
		d.Readiness, d.Detail = edgeproto.UpgradeRequired, fmt.Sprintf("%s needs an agent that speaks protocol %d", want.Because, want.Protocol)
		if standIn := want.For(r.Protocol); standIn != nil {
			d.Serving = evaluate(standIn, r).Serving
		}
		return d
	}
	status, manifest := r.Statuses[want.Name], r.Manifests[want.Name]
	if status.Digest == want.Digest {
		d.Readiness, d.Detail, d.Installations = status.Readiness, status.Detail, status.Installations
	}
	candidate := status.Serving
	if status.Readiness == edgeproto.Ready {
		candidate = status.Digest
	}
	var problem string
	readiness := edgeproto.Rejected
	switch {
	case !want.Allows(candidate):
		return d
	case manifest.Digest != candidate:
		readiness, problem = edgeproto.Pending, "its manifest has not arrived"
	case manifest.Problem != "":
		problem = manifest.Problem
	case want.LaunchDigest != "" && status.Digest == want.Digest && candidate == want.Digest && status.LaunchDigest != want.LaunchDigest:
		problem = "the agent reports another launch than the recipe's"
	default:
		d.Serving = candidate
		return d
	}
	if d.Readiness == edgeproto.Ready {
		d.Readiness, d.Detail = readiness, problem
	}
	return d
}

// listedManifest returns the hash of the manifest that clients may see, or "". It outlasts a restart or a failure of the
// server, and not a refusal by its owner.
func listedManifest(want *desired.Deployment, r *report) string {
	status, manifest := r.Statuses[want.Name], r.Manifests[want.Name]
	refused := status.Readiness == edgeproto.Denied || status.Readiness == edgeproto.Blocked
	if sent := want.For(r.Protocol); sent == nil || !sent.Allows(manifest.Digest) || (refused && status.Serving != manifest.Digest) {
		return ""
	}
	return manifest.Hash
}

// Obstacle returns the cause and the next step for a deployment that is not ready, or "".
func Obstacle(device, mcp string, readiness edgeproto.Readiness, detail string) string {
	if readiness == edgeproto.Ready {
		return ""
	}
	return errNotServing(Deployment{MCP: mcp, Readiness: readiness, Detail: detail}, device).Message
}

// errNotServing explains to a caller why a deployment serves nothing.
func errNotServing(d Deployment, device string) *fault.Error {
	setup, why := fmt.Sprintf("run `fentaris edge setup %s` on %q", d.MCP, device), ""
	if d.Detail != "" {
		why = " (" + d.Detail + ")"
	}
	var err *fault.Error
	switch d.Readiness {
	case edgeproto.SetupRequired, edgeproto.InstallRequired:
		err = fault.New(fault.SetupRequired, "%s.", setup)
	case edgeproto.SignInRequired:
		err = fault.New(fault.AccountRequired, "%s needs a new sign-in%s: %s.", d.MCP, why, setup)
	case edgeproto.OwnerRequired:
		err = fault.New(fault.UnauthorizedTarget, "%s uses the account of a device's owner, and %q has none: ask your operator to place it on a device of your own.", d.MCP, device)
	case edgeproto.Denied:
		err = fault.New(fault.SetupRequired, "the device's owner has denied %s. To allow it, %s.", d.MCP, setup)
	case edgeproto.GrantInvalid:
		err = fault.New(fault.Grant, "%s has lost a grant%s: %s.", d.MCP, why, setup)
	case edgeproto.Blocked:
		err = fault.New(fault.Workload, "the agent's own policy on %q does not let %s start%s: ask the device's owner.", device, d.MCP, why)
	case edgeproto.Unenforceable:
		err = fault.New(fault.Workload, "%s cannot be confined on %q%s: ask your operator.", d.MCP, device, why)
	case edgeproto.Failed:
		err = fault.New(fault.Workload, "%s does not start on %q%s: run `fentaris edge logs %s` there.", d.MCP, device, why, d.MCP)
	case edgeproto.InstallFailed:
		err = fault.New(fault.Workload, "%s could not be installed on %q%s: run `fentaris edge installation status` there.", d.MCP, device, why)
	case edgeproto.Rejected:
		err = fault.New(fault.Protocol, "%s on %q is withheld%s: ask your operator.", d.MCP, device, why)
	case edgeproto.UpgradeRequired:
		err = fault.New(fault.Protocol, "the agent on %q is too old for %s%s: upgrade Fentaris there.", device, d.MCP, why)
	default:
		err = fault.New(fault.Unavailable, "%s is not ready yet on %q (%s): try again shortly.", d.MCP, device, d.Readiness)
		err.Details.RetryAfterMs = 1000
	}
	err.Details.Reason, err.Details.MCP, err.Details.Device = string(d.Readiness), d.MCP, device
	return err
}

// reportable is what an agent may say of a deployment.
var reportable = []edgeproto.Readiness{
	edgeproto.Ready, edgeproto.SetupRequired, edgeproto.Denied, edgeproto.Blocked, edgeproto.GrantInvalid, edgeproto.InstallRequired,
	edgeproto.Installing, edgeproto.InstallFailed, edgeproto.Starting, edgeproto.Failed, edgeproto.Rejected,
	edgeproto.SignInRequired, edgeproto.OwnerRequired, edgeproto.Unenforceable,
}

const maxWord = 80

// sanitise returns a status with no more than the recipe calls for, and with the device's text made safe to show.
func sanitise(want *desired.Deployment, reported edgeproto.DeploymentStatus) edgeproto.DeploymentStatus {
	word := func(text string) string { return edgeproto.Detail(text, maxWord) }
	status := edgeproto.DeploymentStatus{
		MCP: want.Name, Digest: word(reported.Digest), Readiness: reported.Readiness, Serving: word(reported.Serving),
		Detail: edgeproto.Detail(reported.Detail, edgeproto.MaxDetail), LaunchDigest: word(reported.LaunchDigest),
	}
	if !slices.Contains(reportable, status.Readiness) {
		status.Readiness, status.Detail = edgeproto.Failed, cmp.Or(status.Detail, word(string(reported.Readiness)))
	}
	for field := range want.Recipe.Setup {
		if reference := reported.Grants[field]; reference != "" {
			if status.Grants == nil {
				status.Grants = map[string]string{}
			}
			status.Grants[field] = word(reference)
		}
	}
	for name, install := range want.Recipe.Installs {
		digest := install.Digest()
		if i := slices.IndexFunc(reported.Installations, func(s edgeproto.InstallationStatus) bool { return s.Digest == digest }); i >= 0 {
			found := reported.Installations[i]
			found.Name, found.State, found.Detail = name, word(found.State), edgeproto.Detail(found.Detail, edgeproto.MaxDetail)
			status.Installations = append(status.Installations, found)
		}
	}
	slices.SortFunc(status.Installations, func(a, b edgeproto.InstallationStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

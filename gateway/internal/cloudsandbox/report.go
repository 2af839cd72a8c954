package cloudsandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// Report says how a snapshot's stdio servers run on this gateway, and what an operator should put right.
func (s *Sandbox) Report(snapshot *live.Snapshot, storesAccounts bool) (report *adminapi.CloudSandbox, warnings []string) {
	e, cat := s.Support(), snapshot.Catalog
	report = &adminapi.CloudSandbox{
		Mechanism: e.Mechanism, Enforced: enforced(e), Gaps: e.Gaps,
		Unconfined: snapshot.Placement.Unconfined(snapshot.Policy),
	}
	var networked, showingSecrets []string
	for _, name := range slices.Sorted(maps.Keys(cat.MCPs)) {
		mcp := cat.MCPs[name]
		if mcp.Recipe.Stdio == nil {
			continue
		}
		if _, may := snapshot.Placement.MayRunInCloud(snapshot.Policy, name); !may {
			continue
		}
		if refusal := s.refusal(name, mcp); refusal != nil {
			warnings = append(warnings, refusal.Message)
			continue
		}
		if hasSecretArgument(mcp.Recipe) {
			showingSecrets = append(showingSecrets, name)
		}
		if !mcp.CloudSandbox {
			continue
		}
		declared := mcp.Recipe.Sandbox
		if shortfall(declared, e) != nil {
			report.Unenforced = append(report.Unenforced, name)
		}
		if !e.Files {
			report.Unconfined = append(report.Unconfined, name)
			continue
		}
		if report.Confined = append(report.Confined, name); !declared.NoNetwork && !declared.FiltersHosts() {
			networked = append(networked, name)
		}
	}
	slices.Sort(report.Unconfined)
	warn := func(applies bool, names []string, format string) {
		if applies && len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, strings.Join(names, ", ")))
		}
	}
	warn(storesAccounts, report.Unconfined,
		"People's accounts are stored beside unconfined servers, which can read them and their key: %s. Set cloud_sandbox = true in the gateway block.")
	warn(cat.Gateway.AnonymousUser != "", networked,
		"These confined servers can call this gateway on loopback as its anonymous_user: %s. Give them hosts or network = false, or remove anonymous_user.")
	warn(len(report.Confined) > 0, showingSecrets,
		"These servers have a secret in their arguments, which confined servers can read in /proc: %s. Pass it in env.")
	return report, warnings
}

func hasSecretArgument(recipe catalog.Recipe) bool {
	return slices.ContainsFunc(slices.Concat(recipe.Stdio.Args...), func(part catalog.Part) bool {
		return part.Secret != "" || recipe.Setup[part.Setup].Kind == catalog.FieldSecret
	})
}

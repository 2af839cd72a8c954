package cloudsandbox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/realpath"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/cloudvalues"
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
	checker, keepsData := s.newGrantChecker(cat), false
	// Of each server that can start, and of each confined one.
	starting, writes := map[string]*cloudvalues.Filler{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(cat.MCPs)) {
		mcp := cat.MCPs[name]
		if mcp.Recipe.Stdio == nil {
			continue
		}
		if _, may := snapshot.Placement.MayRunInCloud(snapshot.Policy, name); !may {
			continue
		}
		var grants admitted
		filler, refusal := &cloudvalues.Filler{Catalog: cat, MCP: name, Secret: s.Secret}, s.refusal(name, mcp)
		if refusal == nil && mcp.CloudSandbox {
			grants, refusal = checker.admitAll(filler)
		}
		if refusal != nil {
			warnings = append(warnings, refusal.Message)
			continue
		}
		starting[name] = filler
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
		if keepsData = keepsData || snapshot.OwnData[name]; len(grants.write) > 0 {
			writes[name] = grants.write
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
		"People's accounts are stored beside unconfined servers, which can read them and their key: %s. Set cloud_sandbox = true in the gateway block, and remove any cloud = false.")
	warn(keepsData && !storesAccounts, report.Unconfined,
		"People's data is stored beside unconfined servers, which can read it: %s. Set cloud_sandbox = true in the gateway block, and remove any cloud = false.")
	warn(true, rewritable(starting, writes),
		"A confined server can rewrite the program, a script or the sandbox.read of these servers, and so act as them for everyone: %s. Keep code out of writable grants.")
	warn(cat.Gateway.AnonymousUser != "", networked,
		"These confined servers can call this gateway on loopback as its anonymous_user: %s. Give them hosts or network = false, or remove anonymous_user.")
	warn(len(report.Confined) > 0, showingSecrets,
		"These servers have a secret in their arguments, which confined servers can read in /proc: %s. Pass it in env.")
	return report, warnings
}

// rewritable names the servers whose code lies in what a confined server may write, each with the first such writer.
func rewritable(servers map[string]*cloudvalues.Filler, writes map[string][]string) (found []string) {
	if len(writes) == 0 {
		return nil
	}
	writers := slices.Sorted(maps.Keys(writes))
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		var steps []string
		for _, path := range codeOf(servers[name]) {
			more, _ := realpath.Steps(path) // Links that never end lead to no code.
			steps = append(steps, more...)
		}
		holdsCode := func(writer string) bool {
			return slices.ContainsFunc(writes[writer], func(real string) bool { return slices.Contains(steps, real) })
		}
		if i := slices.IndexFunc(writers, holdsCode); i >= 0 {
			found = append(found, fmt.Sprintf("%s (by %s)", name, writers[i]))
		}
	}
	return found
}

func hasSecretArgument(recipe catalog.Recipe) bool {
	return slices.ContainsFunc(slices.Concat(recipe.Stdio.Args...), func(part catalog.Part) bool {
		return part.Secret != "" || recipe.Setup[part.Setup].Kind == catalog.FieldSecret
	})
}

package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/telemetry"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/console/access"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/servers"
)

// maxAlike is how many problems of one kind a page lists, before it sends the reader to all of them.
const maxAlike = 8

// problem is something that needs a person.
type problem struct {
	Tone, Title string
	// Detail is the cause and the next step, and Output a program's own words.
	Detail, Output string
	// Link leads to where it is mended, and Action names that.
	Link, Action string
}

// worstFirst keeps the order of those that are equally bad.
func worstFirst(problems []problem) []problem {
	slices.SortStableFunc(problems, func(a, b problem) int { return slices.Index(tones, a.Tone) - slices.Index(tones, b.Tone) })
	return problems
}

// few cuts a long list of problems with one that leads to the rest.
func few(problems []problem, plural, link string) []problem {
	if len(worstFirst(problems)) <= maxAlike+1 {
		return problems
	}
	return append(problems[:maxAlike], problem{Tone: problems[maxAlike].Tone, Title: "And " + number(len(problems)-maxAlike) + " more " + plural, Link: link, Action: "See all"})
}

func placeWords(runsOn string) string {
	if runsOn == catalog.Cloud {
		return "in the cloud"
	}
	return "on devices (" + runsOn + ")"
}

func serverProblem(server adminapi.Server) problem {
	p := problem{Tone: bad, Title: fmt.Sprintf("%s is failing %s", server.MCP, placeWords(server.RunsOn)), Detail: server.Reason, Link: serverPage(server.MCP), Action: "Open the server"}
	if server.Waiting {
		p.Tone, p.Title = warn, fmt.Sprintf("%s is waiting %s", server.MCP, placeWords(server.RunsOn))
	}
	return p
}

// gatewayProblems is all that a status says is wrong, worst first.
func gatewayProblems(s adminapi.Status) (problems []problem) {
	if s.ReloadError != "" {
		problems = append(problems, problem{
			Tone: bad, Title: "The last edit was rejected", Output: s.ReloadError,
			Detail: fmt.Sprintf("Version %d goes on serving. Mend the files, and `fentaris validate` says when they are right.", s.Version),
		})
	}
	var failing []problem
	for _, server := range s.FailingServers {
		failing = append(failing, serverProblem(server))
	}
	problems = append(problems, few(failing, "servers", Root+"/servers")...)
	if len(s.ChangedTools) > 0 {
		problems = append(problems, problem{
			Tone: bad, Title: "The lock withholds " + count(len(s.ChangedTools), "definition"), Link: "#withheld", Action: "See what changed",
			Detail: "A server now says something else than was reviewed. If that is right, run `fentaris lock` and apply the result.",
		})
	}
	if s.WatchPaused {
		problems = append(problems, problem{
			Tone: warn, Title: "Saved files are not being applied",
			Detail: "An apply or a rollback has made the catalog differ from the folder. Make the folder agree with it, or run `fentaris apply` on the folder.",
		})
	}
	for _, check := range s.Checks {
		if p, told := checkProblem(s, check); told {
			problems = append(problems, p)
		}
	}
	for _, warning := range s.Warnings {
		problems = append(problems, problem{Tone: warn, Title: "A setting needs a look", Detail: warning})
	}
	return worstFirst(problems)
}

func clashProblems(clashes []access.Clash) (problems []problem) {
	for _, clash := range clashes {
		problems = append(problems, problem{
			Tone: bad, Title: clash.MCP + " has no one place for some people", Link: Root + "/access?mcp=" + url.QueryEscape(clash.MCP), Action: "See its access",
			Detail: "The groups " + strings.Join(clash.Groups, " and ") + " place it differently, so calls fail for those who are in more than one. Make the placements agree, or add one for each such user.",
		})
	}
	return few(problems, "servers", Root+"/access")
}

// checkProblem leaves out the checks that pass, those that other problems tell better, and that local mode is one process.
func checkProblem(s adminapi.Status, check telemetry.Check) (_ problem, told bool) {
	switch {
	case check.Status == telemetry.Healthy, check.Name == servers.CloudCheck, check.Name == servers.DeviceCheck,
		check.Name == "gateway" && check.Status == telemetry.Degraded, check.Name == "catalog" && s.ReloadError != "",
		check.Name == "deployments" && slices.ContainsFunc(s.FailingServers, func(server adminapi.Server) bool { return server.RunsOn != catalog.Cloud && !server.Waiting }):
		return problem{}, false
	}
	advice := adviceOn(check.Name)
	p := problem{Tone: warn, Title: cmp.Or(advice.title, "The check "+check.Name+" fails"), Detail: strings.TrimSpace(check.Detail + ". " + advice.next)}
	if check.Status == telemetry.Unhealthy {
		p.Tone = bad
	}
	if advice.devices != "" {
		p.Link, p.Action = Root+"/devices?"+advice.devices, "See the devices"
	}
	return p, true
}

// advice is for one health check. Devices is the query that finds those which it counts.
type advice struct{ title, next, devices string }

func adviceOn(check string) advice {
	return map[string]advice{
		"gateway":          {"This gateway takes no calls", "Its log says since when.", ""},
		"store":            {"The database has a problem", "Check the database and the network to it.", ""},
		"broker":           {"The gateways cannot hear each other", "Check NATS and the network to it.", ""},
		"catalog":          {"There is no configuration", "Run `fentaris apply` on a folder.", ""},
		"audit":            {"The audit log is behind, or has gaps", "The gateway's log says when.", ""},
		"sessions":         {"Sessions are not being stored", "", ""},
		"presence":         {"Devices have stopped answering", "They are asleep, or have lost their network.", "state=offline"},
		"targets":          {"A target has no device", "Enrol one with `fentaris edge join`, or correct the target's selector.", "state=all"},
		"pools":            {"A pool has no device online", "Start the agent on one of its devices, or enrol one with `fentaris edge token --pool`.", "search=pool"},
		"deployments":      {"Servers fail on devices", "Each device's page has the cause.", "state=failing"},
		"stale_readiness":  {"Devices are behind the catalog", "That passes within seconds of an apply. If it stays, restart their agents.", "state=online"},
		"capability_cache": {"Devices have been away for a month", "Their old tools are still listed. Revoke those that are gone for good.", "state=offline"},
		"inventory":        {"The state of devices is not being stored", "", ""},
		"agent_upgrade":    {"Agents are too old for their servers", "Upgrade Fentaris on those devices.", "search=newer+agent"},
		"clones":           {"A device's key is on two machines", "Unless its owner has copied it, revoke the device.", "search=another+machine"},
		"selections":       {"Edge Control cannot store its choices", "Check the database.", ""},
		"child_cleanup":    {"Calls of Edge Control are overdue", "End their sessions if that stays.", ""},
		"notifications":    {"Notifications are not arriving", "Check the address in each `notify` block.", ""},
	}[check]
}

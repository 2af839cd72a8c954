package console

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/admin"
	"github.com/fentaris/fentaris-go/gateway/internal/console/access"
)

const (
	// The page names the tools of this many servers, and as many of each. A server's own page has them all.
	maxHomeServers, maxHomeTools = 25, 12
	// expiresSoon is how long before its end a key is pointed out.
	expiresSoon = 7 * 24 * time.Hour
)

// home is a person's own page.
type home struct {
	Problems     []problem
	Instructions instructions
	Toolsets     []toolset
	Servers      []ownServer
	// MoreServers counts those that the page leaves out, and Listing is set while one is being asked for its tools.
	MoreServers int
	Listing     bool
	Accounts    []accountRow
	Devices     []*device
	Keys        []adminapi.Key
	Clients     []adminapi.Authorization
}

type ownServer struct {
	server
	// Tools are the first few names, of Count.
	Tools []string
	Count int
	Known bool
}

func (c *console) home(v *visit) (page, error) {
	viewer, shown := c.viewerOf(v.who), home{}
	var failures [5]error
	shown.Accounts, failures[0] = c.ownAccounts(v)
	shown.Devices, failures[1] = c.listDevices(v, v.who.User)
	shown.Keys, failures[2] = c.ownKeys(v)
	shown.Clients, failures[3] = c.ownClients(v)
	// With a role they would be shown everyone's servers.
	asUser := *v
	asUser.who.Role = ""
	var servers []server
	servers, failures[4] = c.listServers(&asUser, "")
	if err := cmp.Or(failures[:]...); err != nil {
		return page{}, err
	}
	shown.Devices = slices.DeleteFunc(shown.Devices, func(d *device) bool { return d.Owner != v.who.User })
	shown.Toolsets = c.ownToolsets(viewer)
	shown.Instructions = c.instructionsFor(v, c.toolsetFor(viewer, v.query("toolset")).Name)
	unplaced := func(mcp string) bool { return access.For(viewer.Snapshot, viewer.Subject, mcp).Target == "" }
	shown.Problems = shown.problems(servers, unplaced, c.API.CountWaiting(v.who), time.Now())
	return page{"home", "Home", &shown}, c.addOwnTools(v, &shown, servers)
}

func (c *console) addOwnTools(v *visit, shown *home, servers []server) error {
	shown.MoreServers = max(0, len(servers)-maxHomeServers)
	var names []string
	for _, s := range servers[:len(servers)-shown.MoreServers] {
		names = append(names, s.Name)
	}
	tools, err := invoke(c, v, admin.OwnTools, names)
	for i, name := range names {
		own := ownServer{server: servers[i], Count: len(tools[name].Items), Known: tools[name].Known}
		for _, it := range tools[name].Items[:min(own.Count, maxHomeTools)] {
			own.Tools = append(own.Tools, it.Own.Name)
		}
		shown.Servers, shown.Listing = append(shown.Servers, own), shown.Listing || own.state() == untried
	}
	return err
}

// problems is what needs the person's attention.
func (h *home) problems(servers []server, unplaced func(mcp string) bool, calls int, now time.Time) (problems []problem) {
	if calls > 0 {
		problems = append(problems, problem{Tone: bad, Title: count(calls, "call") + " waiting for approval", Link: Root + "/approvals", Action: "Review"})
	}
	return worstFirst(slices.Concat(problems,
		few(h.accountProblems(), "accounts", Root+"/accounts"), few(h.deviceProblems(), "problems on devices", Root+"/devices"),
		few(h.serverProblems(servers, unplaced), "servers", Root+"/servers"), few(h.credentialProblems(now), "keys and clients", Root+"/keys")))
}

func (h *home) accountProblems() (problems []problem) {
	for _, a := range h.Accounts {
		if a.Problem != "" && a.URL != "" {
			problems = append(problems, problem{Tone: warn, Title: "Connect your account at " + a.MCP, Detail: "It needs your own account, and " + a.Problem + ".", Link: a.URL, Action: "Connect"})
		}
	}
	return problems
}

// deviceProblems leaves out a device that is merely off. If a server needs it, that server's problem says so.
func (h *home) deviceProblems() (problems []problem) {
	for _, d := range h.Devices {
		if d.Cloned() {
			problems = append(problems, problem{Tone: bad, Title: "The key of " + d.Name + " is on two machines", Detail: d.Reason(), Link: devicePage(d.Name), Action: "Open the device"})
		}
		for _, on := range d.Troubles() {
			problems = append(problems, problem{
				Tone: on.Status.Tone, Title: fmt.Sprintf("%s on %s: %s", on.MCP, d.Name, on.Status.Word), Detail: on.Reason, Link: devicePage(d.Name), Action: "Open the device",
			})
		}
	}
	return problems
}

// serverProblems leaves out those that an account's or a device's own problem explains.
func (h *home) serverProblems(servers []server, unplaced func(mcp string) bool) (problems []problem) {
	for _, s := range servers {
		worst := s.Worst()
		onDevice := func(d *device) bool {
			return slices.ContainsFunc(d.Troubles(), func(on deployment) bool { return on.MCP == s.Name })
		}
		switch inCloud := worst.RunsOn == catalog.Cloud; {
		case unplaced(s.Name):
			problems = append(problems, serverProblem(worst))
		case inCloud && worst.Waiting, !inCloud && slices.ContainsFunc(h.Devices, onDevice):
		case !inCloud && worst.DeviceCount == 0 && worst.Status == adminapi.ServerUnknown:
			problems = append(problems, problem{Tone: warn, Title: s.Name + " needs a device", Detail: worst.Reason, Link: VerifyPath, Action: "Add a device"})
		case worst.Status == adminapi.ServerFailing:
			p := serverProblem(worst)
			if inCloud {
				p.Detail += " If that is not yours to do, tell your operator."
			}
			problems = append(problems, p)
		}
	}
	return problems
}

func (h *home) credentialProblems(now time.Time) (problems []problem) {
	for _, key := range h.Keys {
		p := problem{Tone: warn, Title: "Your key " + cmp.Or(key.Name, key.ID), Link: Root + "/keys", Action: "See your keys"}
		switch left := key.ExpiresAt.Sub(now); {
		case key.Successor != "", !key.ExpiresAt.IsZero() && left < 0:
			continue
		case key.Problem != "":
			p.Title, p.Detail = p.Title+" does not work", key.Problem
		case !key.ExpiresAt.IsZero() && left < min(expiresSoon, key.ExpiresAt.Sub(key.CreatedAt)/2):
			p.Title, p.Detail = p.Title+" expires "+relative(key.ExpiresAt, now), "Make another, and give it to what uses this one."
		default:
			continue
		}
		problems = append(problems, p)
	}
	for _, client := range h.Clients {
		if client.Problem != "" {
			problems = append(problems, problem{Tone: warn, Title: client.ClientName + " is being refused", Detail: client.Problem, Link: Root + "/clients", Action: "See your clients"})
		}
	}
	return problems
}

package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	cloudName = "sandbox.cloud"
	hostsName = "sandbox.hosts"
	// someHosts stands for a list that comes or goes. Its entries alone would seem to say the opposite of what happens.
	someHosts = "[…]"
)

func sandboxAsWritten(enc *jsontext.Encoder, s catalog.Sandbox) error {
	written := struct {
		Network   bool      `json:"network"`
		Read      []string  `json:"read"`
		Hosts     *[]string `json:"hosts,omitzero"`
		Memory    string    `json:"memory,omitzero"`
		Processes int       `json:"processes,omitzero"`
	}{Network: !s.NoNetwork, Read: s.Read, Memory: s.MemoryText(), Processes: s.Processes}
	if s.FiltersHosts() {
		written.Hosts = &s.Hosts
	}
	return json.MarshalEncode(enc, written)
}

// sandboxDifferences words a sandbox's setting that is absent on one side. It reports false for any other.
func sandboxDifferences(name string, from, to jsontext.Value) ([]Attribute, bool) {
	switch given := string(from) + string(to); {
	case len(from) > 0 && len(to) > 0:
	case name == "sandbox.network" && given == "true", name == "sandbox.read" && given == "[]":
		return nil, true
	case name == cloudName: // "Unset" would suggest the gateway's default, which is applied already.
		return []Attribute{{Name: name, From: cmp.Or(string(from), "false"), To: cmp.Or(string(to), "false")}}, true
	case name == hostsName && len(from) > 0:
		return []Attribute{{Name: name, From: valueText(name, from)}}, true
	case name == hostsName && given != "[]":
		return []Attribute{{Name: name, To: someHosts}, {Name: name, Added: decoded[[]string](to)}}, true
	}
	return nil, false
}

// sandboxes says what servers may newly do or no longer reach, and what a change of confinement does to those that run.
func (n *noticeList) sandboxes(before, after *side, world World) {
	var confined, refitted, strict []string
	newFiles := !slices.Equal(before.SecretFiles(), after.SecretFiles())
	for _, name := range keysOf(after.MCPs, nil) {
		was, is := before.MCPs[name], after.MCPs[name]
		if is.Recipe.Sandbox.Strict() && (was == nil || !was.Recipe.Sandbox.Strict()) && after.placesOnDevices(name) {
			strict = append(strict, name)
		}
		if was == nil || was.Recipe.Stdio == nil || is.Recipe.Stdio == nil {
			continue
		}
		if more := widenings(was.Recipe.Sandbox, is.Recipe.Sandbox); len(more) > 0 {
			n.add(WidensSandbox, "mcp."+name, "The sandbox of MCP %q widens: %s.", name, strings.Join(more, "; "))
		}
		if lost := lostHosts(was.Recipe.Sandbox, is.Recipe.Sandbox); lost != "" {
			if is.UpgradeGrace > 0 && after.placesOnDevices(name) {
				lost += ". Under its upgrade_grace, a device may keep the wider recipe for " + is.UpgradeGrace.String()
			}
			n.add(NarrowsSandbox, "mcp."+name, "MCP %q %s.", name, lost)
		}
		switch {
		case was.CloudSandbox == is.CloudSandbox && (!is.CloudSandbox || !newFiles), !after.mayRunInCloud(name):
		case !is.CloudSandbox:
			n.add(WidensSandbox, "mcp."+name, "MCP %q is no longer confined in the cloud. Its servers there are replaced by ones with all the gateway's rights, "+
				"and no device's owner is asked about that.", name)
		case !before.mayRunInCloud(name):
		case !was.CloudSandbox:
			confined = append(confined, name)
		default:
			refitted = append(refitted, name)
		}
	}
	n.newlyUnconfined(before, after)
	n.addFor(ReplacesServers, confined, "The cloud servers of %s are replaced by confined ones, which need Linux with Landlock. No device's owner is asked about that.")
	n.addFor(ReplacesServers, refitted, "The confined cloud servers of %s are replaced, because the secret files that are closed to them change.")
	if len(world.Devices) == 0 { // Otherwise the plan names the devices.
		n.addFor(NeedsNewerAgents, strict, "A device must upgrade to run %s if its agent is older than protocol 6, which adds hosts, memory and processes.")
	}
}

// newlyUnconfined names the servers that come to run unconfined beside confined ones, whose sandbox they undo.
func (n *noticeList) newlyUnconfined(before, after *side) {
	confines := func(name string) bool {
		return after.MCPs[name].CloudSandbox && after.MCPs[name].Recipe.Stdio != nil && after.mayRunInCloud(name)
	}
	if !slices.ContainsFunc(keysOf(after.MCPs, nil), confines) {
		return
	}
	for _, name := range without(after.placement.Unconfined(after.policy), before.placement.Unconfined(before.policy)) {
		if was := before.MCPs[name]; was == nil || was.Recipe.Stdio == nil || !was.CloudSandbox { // Else it has a notice.
			n.add(WidensSandbox, "mcp."+name, "MCP %q starts to run unconfined in the cloud. With all the gateway's rights, it can read what confined servers keep. "+
				"Set cloud = true in its sandbox block, or keep it on devices.", name)
		}
	}
}

// addFor adds one notice about any number of MCPs, under the address of the first.
func (n *noticeList) addFor(kind NoticeKind, mcps []string, format string) {
	if len(mcps) > 0 {
		n.add(kind, "mcp."+mcps[0], format, some(mcps))
	}
}

func (s *side) mayRunInCloud(mcp string) bool {
	_, may := s.placement.MayRunInCloud(s.policy, mcp)
	return may
}

func (s *side) placesOnDevices(mcp string) bool {
	isDevices := func(target string) bool { return target != catalog.Cloud }
	return slices.ContainsFunc(s.placed[mcp], func(p catalog.Placement) bool {
		return isDevices(p.Target) || slices.ContainsFunc(p.Alternatives, isDevices)
	})
}

func limitsNetwork(s catalog.Sandbox) bool { return s.NoNetwork || s.FiltersHosts() }

// widenings lists, as clauses, what one block lets a server do and the one before did not.
func widenings(was, is catalog.Sandbox) (more []string) {
	if limitsNetwork(was) && !limitsNetwork(is) {
		more = append(more, "it may reach every host, private ones too")
	} else if added := uncovered(is.Hosts, was.Hosts); limitsNetwork(was) && len(added) > 0 {
		if added[0] == "*" { // It sorts first.
			added[0] = "every public host"
		}
		more = append(more, "it may also reach "+some(added))
	}
	if added := without(is.Read, was.Read); len(added) > 0 {
		more = append(more, "it may also read "+some(added))
	}
	if was.Memory != 0 && is.Memory == 0 {
		more = append(more, "its memory has no limit")
	} else if was.Memory != 0 && is.Memory > was.Memory {
		more = append(more, fmt.Sprintf("its memory rises from %s to %s", was.MemoryText(), is.MemoryText()))
	}
	if was.Processes != 0 && is.Processes == 0 {
		more = append(more, "its processes have no limit")
	} else if was.Processes != 0 && is.Processes > was.Processes {
		more = append(more, fmt.Sprintf("its processes rise from %d to %d", was.Processes, is.Processes))
	}
	return more
}

// lostHosts says what a list of hosts takes away, if anything.
func lostHosts(was, is catalog.Sandbox) string {
	if lost := uncovered(was.Hosts, is.Hosts); limitsNetwork(is) && len(lost) > 0 {
		if lost[0] == "*" {
			return "no longer reaches every public host"
		}
		return "no longer reaches all of " + some(lost)
	}
	if is.FiltersHosts() && !limitsNetwork(was) {
		return "is refused every host that its hosts do not list"
	}
	return ""
}

// uncovered returns the entries of one sorted list of hosts that allow something which another does not.
func uncovered(entries, others []string) []string {
	if entries = without(entries, others); len(entries) == 0 {
		return nil
	}
	known := make([]catalog.Host, len(others))
	for i, other := range others {
		known[i], _ = catalog.ParseHost(other) // A catalog holds only valid ones.
	}
	covered := func(host catalog.Host, port uint16) bool {
		host.Port = port
		// No pattern opens the machine itself.
		return slices.ContainsFunc(known, func(k catalog.Host) bool { return k.Covers(host) && (host.Name != "localhost" || k.Name == host.Name) })
	}
	return slices.DeleteFunc(entries, func(entry string) bool {
		host, _ := catalog.ParseHost(entry)
		return covered(host, host.Port) || host.Port == 0 && covered(host, 80) && covered(host, 443)
	})
}

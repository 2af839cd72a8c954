package servers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/didyoumean"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/routing"
)

// scope is what one asker may know: everything with a role, and otherwise what `explain` would tell them.
type scope struct {
	who auth.Principal
	// Viewer has no Subject and no Rights for an asker with a role.
	live.Viewer
	people func() *policy.Directory
	// brief leaves out the findings of devices, which take a look at each one's manifest.
	brief bool
	// devices holds those that are enrolled and that the asker may know of, in order of name.
	devices []*fleet.Device
	usable  []placement.Device
}

// catalogScope has no devices, and is only for an asker with a role.
func (m *Monitor) catalogScope(who auth.Principal) *scope {
	s := &scope{who: who, Viewer: live.Viewer{Snapshot: m.Catalog.Current()}}
	s.people = sync.OnceValue(func() *policy.Directory { return s.Policy.Directory(m.Users.Claims()) })
	return s
}

func (m *Monitor) scopeOf(who auth.Principal) *scope {
	s := m.catalogScope(who)
	if s.seesAll() {
		all := m.Fleet.Devices()
		for i := range all {
			if all[i].Status != fleet.Revoked {
				s.devices = append(s.devices, &all[i])
			}
		}
	} else {
		s.Viewer = s.For(m.Users.Subject(s.Snapshot, who.User))
		s.usable = m.Fleet.Usable(s.Snapshot, s.Subject)
		for _, usable := range s.usable {
			device, _ := m.Fleet.Device(usable.ID)
			s.devices = append(s.devices, &device)
		}
	}
	slices.SortFunc(s.devices, func(a, b *fleet.Device) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

func (s *scope) seesAll() bool { return s.who.Role != "" }

// mcps returns the one that is named, or all. What is hidden gets the same error as what does not exist.
func (s *scope) mcps(named string) ([]string, error) {
	known := slices.Sorted(maps.Keys(s.Catalog.MCPs))
	if !s.seesAll() {
		known = slices.DeleteFunc(known, func(mcp string) bool { return !s.Rights.Reaches(mcp) })
	}
	switch {
	case named == "":
		return known, nil
	case slices.Contains(known, named):
		return []string{named}, nil
	case s.Catalog.Toolsets[named] != nil && (s.seesAll() || s.MCPsIn(named) != nil):
		return nil, fmt.Errorf("%s is a toolset, and has no server of its own: name one of its MCPs, or see `fentaris tools --mcp %[1]s`", named)
	}
	problem := fmt.Sprintf("%.64q is no MCP of this gateway", named)
	if !s.seesAll() {
		problem += ", or no policy allows it to you"
	}
	mcp, _, _ := strings.Cut(named, "__") // It may be a tool's full name.
	if near := didyoumean.Nearest(mcp, known); near != "" {
		return nil, fmt.Errorf("%s: did you mean %q?", problem, near)
	}
	return nil, fmt.Errorf("%s: `fentaris servers` lists them", problem)
}

// unplaced says why the asker's calls to an MCP have no place, unless they choose one. It is "" if they have.
func (s *scope) unplaced(mcp string) string {
	if s.seesAll() {
		return ""
	}
	if _, err := s.Placement.Resolve(s.Subject, mcp, ""); err != nil {
		return fault.From(err, "").Message
	}
	return ""
}

// maxNameBytes bounds a name that is compared with policy.
const maxNameBytes = 128

// targets returns those on which an MCP runs, sorted.
func (s *scope) targets(mcp string) (targets []string) {
	if !s.seesAll() {
		return slices.Sorted(slices.Values(s.Placement.Choices(s.Subject, mcp)))
	}
	for _, declared := range s.Catalog.Placements {
		if declared.MCP == mcp {
			targets = append(append(targets, declared.Target), declared.Alternatives...)
		}
	}
	if targets == nil || routing.RunsInCloud(s.Snapshot, s.people(), mcp) {
		targets = append(targets, catalog.Cloud)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// devicesOf returns, by name, the devices of a target that hold an MCP. For a user, they are those to which a call
// would go. With none, it says why.
func (s *scope) devicesOf(mcp, target string) (devices []*fleet.Device, whyNone string) {
	whyNone = fmt.Sprintf("no device of the target %q holds %s: enrol one with `fentaris edge join`, for a user who may use it.", target, mcp)
	if s.seesAll() {
		selectors := s.Catalog.Targets[target].Device
		for _, device := range s.devices {
			if slices.ContainsFunc(selectors, func(selector catalog.Selector) bool { return mayYield(selector, device) }) {
				devices = append(devices, device)
			}
		}
	} else {
		chosen := s.Placement.Eligible(s.Subject, target, s.usable)
		if yielded, err := s.Placement.Candidates(s.Subject, target, "", s.usable); err == nil {
			chosen = yielded[0].Devices
		} else {
			whyNone = fault.From(err, "").Message
		}
		ids := map[string]bool{}
		for _, device := range chosen {
			ids[device.ID] = true
		}
		devices = slices.DeleteFunc(slices.Clone(s.devices), func(device *fleet.Device) bool { return !ids[device.ID] })
	}
	devices = slices.DeleteFunc(devices, func(device *fleet.Device) bool {
		deployment, holds := device.Deployment(mcp)
		return !holds || !s.seesAll() && !device.Serves(s.Subject.ID, deployment)
	})
	return devices, whyNone
}

// mayYield reports whether a selector could give the device to anyone.
func mayYield(selector catalog.Selector, device *fleet.Device) bool {
	switch selector.Kind {
	case catalog.SelectNamed:
		return strings.EqualFold(device.Name, selector.Name)
	case catalog.SelectPool:
		return slices.Contains(device.Pools, selector.Name)
	}
	return device.Owner != ""
}

// shows reports whether the asker may know of a finding. A user learns no name that policy hides, nor one that a lock
// has kept from them.
func (s *scope) shows(mcp string, finding adminapi.Finding) bool {
	if s.seesAll() {
		return true
	}
	if len(finding.Name) > maxNameBytes || strings.Contains(finding.Name, `\`) {
		return false // It may have been cut or spelled out, and would then match other rules than the server's own name.
	}
	lock, locked := s.Catalog.Lock[mcp]
	switch name := finding.Name; finding.Kind {
	case "list", "server":
		return true
	case "tool":
		_, reviewed := lock.Tools[name]
		return s.Rights.Visible(mcp, policy.Tool, name) && (reviewed || !locked)
	case "prompt":
		_, reviewed := lock.Prompts[name]
		return s.Rights.Visible(mcp, policy.Prompt, name) && (reviewed || !lock.Complete)
	case "template":
		_, reviewed := lock.Templates[name]
		return s.Rights.VisibleTemplate(mcp, name) && (reviewed || !lock.Complete)
	case "resource":
		return s.Rights.Visible(mcp, policy.Resource, name)
	}
	return false
}

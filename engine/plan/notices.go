package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// NoticeKind sorts the consequences that the tables of a plan do not show.
type NoticeKind string

// The kinds of notice.
const (
	NeedsRestart  NoticeKind = "needs_restart"
	StrandsAgents NoticeKind = "strands_agents"
	DropsPins     NoticeKind = "drops_pins"
	ChangesRole   NoticeKind = "changes_role"
	ChangesPool   NoticeKind = "changes_pool"
	OpensAccess   NoticeKind = "opens_access"
)

// Notice is a consequence that deserves a second look.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	// Address is the declaration that causes it.
	Address string `json:"address"`
	Message string `json:"message"`
}

type noticeList []Notice

func (n *noticeList) add(kind NoticeKind, address, format string, args ...any) {
	*n = append(*n, Notice{Kind: kind, Address: address, Message: fmt.Sprintf(format, args...)})
}

func notices(before, after *side, world World) []Notice {
	var n noticeList
	n.gateway(before.Gateway, after.Gateway, len(world.Devices))
	served := map[string][]string{}
	for _, placed := range after.Placements {
		for _, target := range append([]string{placed.Target}, placed.Alternatives...) {
			served[target] = append(served[target], placed.MCP)
		}
	}
	for _, name := range keysOf(before.Targets, after.Targets) {
		was, is := before.Targets[name], after.Targets[name]
		if was == nil || is != nil && was.Digest() == is.Digest() || is == nil && world.Pins[name] == 0 {
			continue
		}
		who := "open sessions"
		if pins := world.Pins[name]; pins > 0 {
			who = count(pins, "open session")
		}
		message := fmt.Sprintf("Changing target %q drops its pins: %s will be placed anew, perhaps on another device.", name, who)
		if mcps := sortedSet(served[name]); len(mcps) > 0 {
			message += " It serves " + some(mcps) + "."
		}
		n.add(DropsPins, "target."+name, "%s", message)
	}
	n.roles(before, after)
	n.pools(before, after)
	return n
}

func (n *noticeList) gateway(was, is catalog.Gateway, devices int) {
	if was.Listen != is.Listen {
		n.add(NeedsRestart, "gateway", "The change of listen takes effect when the gateway restarts.")
	}
	if (was.TLS == catalog.TLS{}) != (is.TLS == catalog.TLS{}) {
		n.add(NeedsRestart, "gateway", "Turning tls on or off takes effect when the gateway restarts.")
	}
	agents := "enrolled devices"
	if devices > 0 {
		agents = count(devices, "enrolled device")
	}
	for _, setting := range [][3]string{{"public_origin", was.PublicOrigin, is.PublicOrigin}, {"base_path", was.BasePath, is.BasePath}} {
		if setting[1] != setting[2] {
			n.add(StrandsAgents, "gateway", "The change of %s strands %s: an agent keeps the address that it joined with until it joins again.", setting[0], agents)
		}
	}
	if is.AnonymousUser != "" && was.AnonymousUser != is.AnonymousUser {
		n.add(OpensAccess, "gateway", "Requests with no credential will act as user %q.", is.AnonymousUser)
	}
}

// roles names who gains or loses an operator's role, and who may newly sign in to one or to a group's access.
func (n *noticeList) roles(before, after *side) {
	for _, name := range keysOf(before.Groups, after.Groups) {
		was, is := cmp.Or(before.Groups[name], &catalog.Group{}), cmp.Or(after.Groups[name], &catalog.Group{})
		gain, loss := after.users.Members(name), before.users.Members(name)
		if was.Role == is.Role {
			gain, loss = without(gain, loss), without(loss, gain)
		}
		if is.Role != "" && len(gain) > 0 {
			n.add(ChangesRole, "group."+name, "Group %q gives the %s role to %s.", name, is.Role, some(gain))
		}
		if was.Role != "" && len(loss) > 0 {
			n.add(ChangesRole, "group."+name, "Group %q no longer gives the %s role to %s.", name, was.Role, some(loss))
		}
		claims := without(is.Claims, was.Claims)
		if was.Role != is.Role && is.Role != "" {
			claims = is.Claims
		}
		if len(claims) > 0 && is.Role != "" {
			n.add(ChangesRole, "group."+name, "Anyone who signs in with the claim %s gets the %s role.", strings.Join(claims, " or "), is.Role)
		} else if len(claims) > 0 && before.Groups[name] != nil {
			n.add(OpensAccess, "group."+name, "Anyone who signs in with the claim %s joins group %q.", strings.Join(claims, " or "), name)
		}
	}
}

// pools names who may newly use, or no longer use, the devices of a pool that already exists.
func (n *noticeList) pools(before, after *side) {
	for _, name := range keysOf(before.Pools, after.Pools) {
		was, existed := before.Pools[name]
		is, exists := after.Pools[name]
		if !existed || !exists || was.Everyone && is.Everyone {
			continue
		}
		if gain := outsiders(after, is, before, was); len(gain) > 0 {
			n.add(ChangesPool, "pool."+name, "The devices of pool %q open to %s.", name, some(gain))
		}
		if loss := outsiders(before, was, after, is); len(loss) > 0 {
			n.add(ChangesPool, "pool."+name, "The devices of pool %q close to %s.", name, some(loss))
		}
	}
}

// outsiders lists the known users who are in one side's audience and not in the other's.
func outsiders(s *side, audience catalog.Audience, other *side, otherAudience catalog.Audience) []string {
	if audience.Everyone {
		return []string{"everyone else"}
	}
	var users []string
	for subject := range s.users.In(audience) {
		if !policy.Includes(otherAudience, other.users.Subject(subject.ID)) {
			users = append(users, subject.ID)
		}
	}
	return sortedSet(users)
}

// some lists names, up to a number that fits a sentence.
func some(names []string) string {
	const shown = 10
	if len(names) > shown {
		names = append(slices.Clone(names[:shown]), fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

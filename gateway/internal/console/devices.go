package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
)

// cloneAlarm is for how long a second machine with a device's key counts as a problem.
const cloneAlarm = 7 * 24 * time.Hour

const (
	online  = string(fleet.Online)
	offline = string(fleet.Offline)
	revoked = string(fleet.Revoked)
)

// deviceStates are in the order of the list.
var deviceStates = []string{failing, waiting, offline, online, revoked}

// device is one as a person is shown it.
type device struct {
	adminapi.Device
	// state is the first of deviceStates that holds.
	state string
	// Manageable is set if the visitor may change it.
	Manageable bool
	origin     string
}

func (c *console) describeDevice(v *visit, listed adminapi.Device) *device {
	d := &device{Device: listed, state: online, origin: c.Auth.Origin(), Manageable: listed.Status != revoked && (v.who.IsAdmin() || listed.Owner == v.who.User)}
	has := func(tone string) bool {
		return slices.ContainsFunc(d.Deployments, func(on adminapi.Deployment) bool {
			return readinessStatus(edgeproto.Readiness(on.Readiness)).Tone == tone
		})
	}
	switch {
	case d.Status == revoked:
		d.state = revoked
	case d.Cloned(), d.Status == online && has(bad):
		d.state = failing
	case d.Status != online:
		d.state = offline
	case has(warn):
		d.state = waiting
	}
	return d
}

// Cloned reports whether another machine has lately used the device's key.
func (d *device) Cloned() bool { return d.Status != revoked && time.Since(d.CloneSeenAt) < cloneAlarm }

// Presence says whether the device is connected.
func (d *device) Presence() status {
	if d.Status == string(fleet.Stale) {
		return status{"not answering", warn}
	}
	return statusOfWord(d.Status)
}

// Reason is the cause and the next step for a device that is not simply online.
func (d *device) Reason() string {
	const start = "`fentaris edge service start` or `fentaris edge run`"
	switch {
	case d.Status == revoked:
		return fmt.Sprintf("It was revoked, and takes no calls. To enrol it again, run `fentaris edge join %s --name %s` on it.", d.origin, redact.ShellWord(d.Name))
	case d.Cloned():
		return "Another machine has used its key. Unless its owner has copied it there, revoke the device and enrol it again."
	case d.Status == string(fleet.Stale):
		return "It went silent, as a laptop does when it sleeps. Wake it, or check its network."
	case d.Status == online:
		return ""
	case d.ProtocolVersion == 0:
		return "It has joined, and its agent has never connected. Run " + start + " on it."
	}
	return "Its agent is not connected. Switch it on, or run " + start + " on it."
}

// deployment is an MCP on a device, as a person is shown it.
type deployment struct {
	adminapi.Deployment
	Status status
	Reason string
}

// CanRetry reports whether the device can be told to install it again.
func (d deployment) CanRetry() bool { return d.Status == readinessStatus(edgeproto.InstallFailed) }

// Servers returns the device's MCPs, worst first. Nothing is ready on one that is away, whatever it last said.
func (d *device) Servers() (all []deployment) {
	for _, on := range d.Deployments {
		readiness := edgeproto.Readiness(on.Readiness)
		shown := deployment{on, readinessStatus(readiness), fleet.Obstacle(d.Name, on.MCP, readiness, on.Detail)}
		if d.Status != online {
			shown.Status, shown.Reason = status{"unavailable", quiet}, ""
		} else if on.InGrace {
			shown.Reason += " Until then, the recipe that was agreed before still serves."
		}
		all = append(all, shown)
	}
	slices.SortStableFunc(all, func(a, b deployment) int {
		return slices.Index(tones, a.Status.Tone) - slices.Index(tones, b.Status.Tone)
	})
	return all
}

// Troubles returns the first few of the Servers that someone must see to.
func (d *device) Troubles() []deployment {
	troubles := slices.DeleteFunc(d.Servers(), func(on deployment) bool { return on.Status.Tone != bad && on.Status.Tone != warn })
	return troubles[:min(len(troubles), 3)]
}

// Ready counts the MCPs that take calls.
func (d *device) Ready() (ready int) {
	for _, on := range d.Deployments {
		if d.Status == online && edgeproto.Readiness(on.Readiness) == edgeproto.Ready {
			ready++
		}
	}
	return ready
}

func (d *device) matches(search string) bool {
	if search == "" {
		return true
	}
	texts := append([]string{d.Name, d.Description, d.Owner, d.Status, d.Presence().Word, d.state, d.Platform, d.Fingerprint}, d.Tags...)
	for _, pool := range d.Pools {
		texts = append(texts, "pool "+pool)
	}
	if d.Cloned() {
		texts = append(texts, "another machine")
	}
	for _, on := range d.Deployments {
		if texts = append(texts, on.MCP); d.Status == online {
			texts = append(texts, on.Readiness, readinessStatus(edgeproto.Readiness(on.Readiness)).Word, on.Detail)
		}
	}
	return hasWords(search, texts...)
}

// listDevices returns those that a user may use, or for an admin with no user all, the worst first.
func (c *console) listDevices(v *visit, user string) ([]*device, error) {
	listed, err := invoke(c, v, adminapi.ListDevices, adminapi.UserRef{User: user})
	byState := map[string][]*device{}
	for _, d := range listed {
		described := c.describeDevice(v, d)
		byState[described.state] = append(byState[described.state], described)
	}
	var devices []*device
	for _, state := range deviceStates {
		devices = append(devices, byState[state]...)
	}
	return devices, err
}

func (c *console) devices(v *visit) (page, error) {
	devices, err := c.listDevices(v, "")
	shown := list[*device]{Search: v.query("search")}
	devices = slices.DeleteFunc(devices, func(d *device) bool { return !d.matches(shown.Search) })
	devices, shown.Filters = filterBy(v, devices, func(d *device, state string) bool { return d.state == state || d.Status == state }, deviceStates...)
	shown.Items, shown.Pager = paginate(v, devices)
	return page{"devices", "Devices", shown}, err
}

func (c *console) device(v *visit) (page, error) {
	found, err := invoke(c, v, adminapi.GetDevice, adminapi.DeviceRef{Name: v.Form.Get("name")})
	if fault.Is(err, fault.UnauthorizedTarget) {
		err = notFound("There is no device of that name among yours. It may have been renamed.")
	}
	return page{"device", found.Name, c.describeDevice(v, found)}, err
}

// changeDevice acts only on the device that the page showed, since another may have its name by now.
func (c *console) changeDevice(v *visit) (next string, _ notice, _ error) {
	ref := adminapi.DeviceRef{Name: v.URL.Query().Get("name")}
	d, err := invoke(c, v, adminapi.GetDevice, ref)
	switch {
	case fault.Is(err, fault.UnauthorizedTarget), err == nil && d.Fingerprint != v.PostFormValue("fingerprint"):
		return Root + "/devices", notice{Tone: warn, Text: "That device has been renamed or replaced since you opened its page, so nothing was changed."}, nil
	case err != nil:
		return "", notice{}, err
	case d.Status == revoked:
		return "", notice{Tone: warn, Text: d.Name + " is revoked already."}, nil
	}
	switch v.PostFormValue("do") {
	case "rename":
		renamed, err := invoke(c, v, adminapi.UpdateDevice, adminapi.DeviceUpdate{Name: ref.Name, NewName: new(strings.TrimSpace(v.PostFormValue("new_name")))})
		return devicePage(cmp.Or(renamed.Name, d.Name)), done("%s is now called %s.", d.Name, renamed.Name), err
	case "default":
		_, err = invoke(c, v, adminapi.SetDefaultDevice, ref)
		return "", done("%s is now the default device of %s.", d.Name, d.Owner), err
	case "retry":
		_, err = invoke(c, v, adminapi.RetryInstall, adminapi.DeploymentRef{Name: ref.Name, MCP: v.PostFormValue("mcp")})
		return "", done("%s has been told to install it again.", d.Name), err
	case "revoke":
		_, err = invoke(c, v, adminapi.RevokeDevice, ref)
		return "", done("%s is revoked.", d.Name), err
	}
	return "", notice{}, errNoSuchAction
}

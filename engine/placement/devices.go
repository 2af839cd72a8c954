package placement

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/policy"
)

// Device is what placement knows of an enrolled device that is not revoked.
type Device struct {
	ID       string
	Name     string
	Owner    string
	Pools    []string
	Enrolled time.Time
	// Default marks the device that its owner chose with `fentaris edge default`.
	Default bool
}

func (d Device) ownedBy(user string) bool { return d.Owner != "" && d.Owner == user }

// MayUse reports whether the subject owns the device or is in one of its pools. A disabled user's devices serve no one.
func (t *Table) MayUse(subject catalog.Subject, device Device) bool {
	if t.catalog.Users[subject.ID].Disabled || t.catalog.Users[device.Owner].Disabled {
		return false
	}
	return device.ownedBy(subject.ID) ||
		slices.ContainsFunc(device.Pools, func(pool string) bool { return policy.Includes(t.catalog.Pools[pool], subject) })
}

// IsEligible reports whether the device may serve the target for the subject, online or not.
func (t *Table) IsEligible(subject catalog.Subject, target string, device Device) bool {
	definition := t.catalog.Targets[target]
	return definition != nil && t.MayUse(subject, device) &&
		slices.ContainsFunc(definition.Device, func(selector catalog.Selector) bool { return admits(selector, subject, device) })
}

// Eligible returns those of the devices that may serve the target for the subject.
func (t *Table) Eligible(subject catalog.Subject, target string, devices []Device) []Device {
	return filter(devices, func(device Device) bool { return t.IsEligible(subject, target, device) })
}

func admits(selector catalog.Selector, subject catalog.Subject, device Device) bool {
	switch selector.Kind {
	case catalog.SelectSession, catalog.SelectUserDefault:
		return device.ownedBy(subject.ID)
	case catalog.SelectNamed:
		return strings.EqualFold(device.Name, selector.Name)
	case catalog.SelectPool:
		return slices.Contains(device.Pools, selector.Name)
	}
	return false
}

// DefaultDevice returns the user's default_device, else the one they chose, else the first they enrolled. Only a
// device of their own counts, and being offline changes nothing.
func (t *Table) DefaultDevice(user string, devices []Device) (Device, bool) {
	own := filter(devices, func(device Device) bool { return device.ownedBy(user) })
	if len(own) == 0 {
		return Device{}, false
	}
	rank := func(device Device) int {
		switch {
		case strings.EqualFold(device.Name, t.catalog.Users[user].DefaultDevice):
			return 0
		case device.Default:
			return 1
		}
		return 2
	}
	return slices.MinFunc(own, func(a, b Device) int {
		return cmp.Or(rank(a)-rank(b), a.Enrolled.Compare(b.Enrolled), cmp.Compare(a.ID, b.ID))
	}), true
}

// Candidates is what one selector yields: one device, or a pool's in order of name.
type Candidates struct {
	Selector catalog.Selector
	Devices  []Device
}

// Candidates returns what each of the target's selectors yields, in order, leaving out those that yield nothing.
// SessionDevice is the Fentaris-Device header. When the target reads it and it names no device of the subject's own,
// that is an error and not a reason to run somewhere else. So is a target that yields nothing.
func (t *Table) Candidates(subject catalog.Subject, target, sessionDevice string, devices []Device) ([]Candidates, error) {
	details := fault.Details{Target: target}
	definition := t.catalog.Targets[target]
	if definition == nil {
		return nil, fault.New(fault.UnauthorizedTarget, "there is no device target %q.", target).With(details)
	}
	usable := filter(devices, func(device Device) bool { return t.MayUse(subject, device) })
	var all []Candidates
	for _, selector := range definition.Device {
		yielded := filter(usable, func(device Device) bool { return admits(selector, subject, device) })
		switch selector.Kind {
		case catalog.SelectSession:
			yielded = filter(yielded, func(device Device) bool { return strings.EqualFold(device.Name, sessionDevice) })
			if sessionDevice != "" && len(yielded) == 0 && len(all) == 0 {
				return nil, fault.New(fault.UnauthorizedTarget,
					"the Fentaris-Device header names no device of yours: see `fentaris edge list`.").With(details)
			}
		case catalog.SelectUserDefault:
			if device, ok := t.DefaultDevice(subject.ID, yielded); ok {
				yielded = []Device{device}
			}
		case catalog.SelectNamed, catalog.SelectPool:
			slices.SortFunc(yielded, func(a, b Device) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
		}
		if len(yielded) > 0 {
			all = append(all, Candidates{selector, yielded})
		}
	}
	if len(all) == 0 {
		return nil, t.noCandidate(subject, definition.Device).With(details)
	}
	return all, nil
}

// noCandidate speaks of the last selector. It says the same of a device that is unknown and one that is someone else's.
func (t *Table) noCandidate(subject catalog.Subject, selectors []catalog.Selector) *fault.Error {
	var last catalog.Selector
	if len(selectors) > 0 {
		last = selectors[len(selectors)-1]
	}
	switch {
	case last.Kind == catalog.SelectSession:
		return fault.New(fault.Unavailable, "this runs on the device that your client names: send the header `Fentaris-Device: NAME`.")
	case last.Kind == catalog.SelectNamed:
		return fault.New(fault.UnauthorizedTarget, "this runs on a device that is not enrolled or not yours to use: ask your operator.")
	case last.Kind == catalog.SelectPool && !policy.Includes(t.catalog.Pools[last.Name], subject):
		return fault.New(fault.UnauthorizedTarget, "this runs in pool %q, which you may not use: ask your operator.", last.Name)
	case last.Kind == catalog.SelectPool:
		return fault.New(fault.Unavailable, "pool %q has no device: ask your operator to enrol one.", last.Name)
	}
	return fault.New(fault.Unavailable, "this runs on your own device, and you have none: run `fentaris edge join` on it.")
}

// Pick returns the index of the device that a strategy takes, given the load of each, of which there is at least one.
// Turn is a counter that rises with each pick, or a random number for the random strategy. It also spreads ties.
func Pick(strategy catalog.Strategy, loads []float64, turn uint64) int {
	var tied []int
	least := slices.Min(loads)
	for i, load := range loads {
		if strategy == catalog.RoundRobin || strategy == catalog.Random || cmp.Compare(load, least) == 0 {
			tied = append(tied, i)
		}
	}
	return tied[turn%uint64(len(tied))]
}

func filter(devices []Device, keep func(Device) bool) []Device {
	var kept []Device
	for _, device := range devices {
		if keep(device) {
			kept = append(kept, device)
		}
	}
	return kept
}

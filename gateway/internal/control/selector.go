package control

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
)

// requirements are what a device must have. Each that is given must hold.
type requirements struct {
	Tags         []string `json:"tags"`
	Features     []string `json:"features"`
	Platforms    []string `json:"platforms"`
	Pool         string   `json:"pool"`
	DeploymentID string   `json:"deploymentId"`
}

type selector struct {
	Requires requirements `json:"requires"`
	Prefer   []string     `json:"prefer"`
}

// The preferences of a selector.
const (
	lowestLoad      = "lowest-load"
	highestCapacity = "highest-capacity"
	userDefault     = "user-default"
	byName          = "name"
)

func (q requirements) check(prefix string) error {
	return cmp.Or(checkWords(prefix+"tags", q.Tags), checkWords(prefix+"features", q.Features), checkWords(prefix+"platforms", q.Platforms))
}

// reportsFacts is false of a version 1 agent, so no question about facts, load or readiness ever chooses one.
func reportsFacts(device fleet.Device) bool { return device.Protocol >= 2 }

func (q requirements) metBy(device fleet.Device) bool {
	if (len(q.Features) > 0 || len(q.Platforms) > 0 || q.DeploymentID != "") && !reportsFacts(device) {
		return false
	}
	system, _, _ := strings.Cut(device.Facts.Platform, "/")
	_, deployed := device.Deployment(q.DeploymentID)
	return holdsAll(device.Tags, q.Tags) && holdsAll(device.Facts.Features, q.Features) &&
		(len(q.Platforms) == 0 || slices.Contains(q.Platforms, system) || slices.Contains(q.Platforms, device.Facts.Platform)) &&
		(q.Pool == "" || slices.Contains(device.Pools, q.Pool)) &&
		(q.DeploymentID == "" || deployed)
}

func holdsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(word string) bool { return !slices.Contains(have, word) })
}

// choose returns the online devices that meet the selector, best first. Its deployment, if any, must be serving.
func (s selector) choose(devices []fleet.Device, defaultID string, limit int) ([]fleet.Device, error) {
	if err := cmp.Or(s.Requires.check("selector.requires."), checkWords("selector.prefer", s.Prefer, lowestLoad, highestCapacity, userDefault, byName)); err != nil {
		return nil, err
	}
	ranksByFacts := slices.Contains(s.Prefer, lowestLoad) || slices.Contains(s.Prefer, highestCapacity)
	matches := slices.DeleteFunc(slices.Clone(devices), func(device fleet.Device) bool {
		required, _ := device.Deployment(s.Requires.DeploymentID)
		return device.Status != fleet.Online || !s.Requires.metBy(device) ||
			s.Requires.DeploymentID != "" && required.Serving == "" || ranksByFacts && !reportsFacts(device)
	})
	switch {
	case len(matches) == 0:
		return nil, fault.New(fault.Unavailable, "no online device that you may use there meets the selector: see edge__list.")
	case len(matches) > limit:
		return nil, fault.New(fault.Capacity, "%d devices meet the selector, and max_selector_candidates is %d: require a tag, a pool or a platform.", len(matches), limit)
	}
	slices.SortFunc(matches, func(a, b fleet.Device) int {
		for _, preference := range s.Prefer {
			if order := compareBy(preference, a, b, defaultID); order != 0 {
				return order
			}
		}
		return compareNames(a, b)
	})
	return matches, nil
}

func compareBy(preference string, a, b fleet.Device, defaultID string) int {
	switch {
	case preference == lowestLoad:
		return cmp.Compare(a.Load(), b.Load())
	case preference == highestCapacity:
		return cmp.Compare(b.Facts.Capacity, a.Facts.Capacity)
	case preference == byName:
		return compareNames(a, b)
	case a.ID == defaultID:
		return -1
	case b.ID == defaultID:
		return 1
	}
	return 0
}

func normalised(name string) string { return strings.ToLower(name) }

func compareNames(a, b fleet.Device) int { return cmp.Compare(normalised(a.Name), normalised(b.Name)) }

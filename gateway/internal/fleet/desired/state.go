// Package desired decides what each device should hold. The catalog, users' claims, the history of recipes and the
// time go in. It does no I/O and reads no clock, and what it returns never changes.
package desired

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
)

// State is the desired state of the whole fleet.
type State struct {
	Snapshot    *live.Snapshot
	History     History
	Deployments map[string]*Deployment
	// Expires is when the first upgrade_grace ends, so that a new State is needed, or zero.
	Expires  time.Time
	assigner *placement.Assigner
}

// New returns the state that follows a history.
func New(snapshot *live.Snapshot, claims map[string][]string, past History, now time.Time) *State {
	s := &State{
		Snapshot: snapshot, assigner: snapshot.Placement.Assigner(snapshot.Policy, claims), Deployments: map[string]*Deployment{},
		History: History{CatalogVersion: snapshot.Version, Recipes: map[string][]RecipeVersion{}},
	}
	for name, mcp := range snapshot.Catalog.MCPs {
		s.History.Recipes[name] = withCurrent(past.Recipes[name], mcp.Recipe.Digest(), now)
		s.History.Recipes[name][0].SignsIn = mcp.Recipe.SignsIn()
		d := newDeployment(name, mcp, s.History.Recipes[name], now)
		d.addStandIns(s.History.Recipes[name], now)
		s.Deployments[name] = d
		for _, earlier := range d.Previous {
			if end := d.GraceEnd(earlier); s.Expires.IsZero() || end.Before(s.Expires) {
				s.Expires = end
			}
		}
	}
	return s
}

// Assignment is what one device should hold.
type Assignment struct {
	// Deployments are in order of name. Hash covers what the agent is sent of them.
	Deployments []*Deployment
	Hash        string
}

// Assign returns the part of the state that is for a device.
func (s *State) Assign(device placement.Device, protocol edgeproto.Version) (a Assignment) {
	var hashes []byte
	for _, name := range s.assigner.Desired(device) {
		if d := s.Deployments[name]; d != nil {
			a.Deployments = append(a.Deployments, d)
			if sent := d.For(protocol); sent != nil {
				hashes = append(hashes, sent.hash...)
			}
		}
	}
	a.Hash = fmt.Sprintf("%x", sha256.Sum256(hashes))
	return a
}

// Find returns the deployment of an MCP, or nil.
func (a Assignment) Find(mcp string) *Deployment {
	if i, found := slices.BinarySearchFunc(a.Deployments, mcp, func(d *Deployment, mcp string) int { return strings.Compare(d.Name, mcp) }); found {
		return a.Deployments[i]
	}
	return nil
}

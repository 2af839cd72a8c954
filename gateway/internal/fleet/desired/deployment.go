package desired

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
)

// Deployment is an MCP as devices are asked to hold it.
type Deployment struct {
	*catalog.MCP
	Name, Digest string
	// LaunchDigest is set only for a recipe with a managed installation.
	LaunchDigest string
	// Previous lists the earlier recipes that may still serve under upgrade_grace, newest first.
	Previous []RecipeVersion
	// Protocol is the oldest that can carry the recipe, and Because the part of the recipe that asks for it.
	Protocol edgeproto.Version
	Because  string
	// standIns are those of Previous that older agents can run, newest first.
	standIns []*Deployment
	// hash covers all that a device is sent, apart from the time that is left.
	hash string
}

func newDeployment(name string, mcp *catalog.MCP, versions []RecipeVersion, now time.Time) *Deployment {
	d := &Deployment{MCP: mcp, Name: name, Digest: versions[0].Digest}
	d.Protocol, d.Because = edgeproto.Needs(mcp.Recipe)
	if len(mcp.Recipe.Installs) > 0 {
		d.LaunchDigest = edgeproto.LaunchDigest(mcp.Recipe)
	}
	parts := []string{name, d.Digest, strconv.Quote(mcp.Description), mcp.CallTimeout.String()}
	for _, field := range slices.Sorted(maps.Keys(mcp.Recipe.Setup)) {
		parts = append(parts, strconv.Quote(mcp.Recipe.Setup[field].Description))
	}
	for _, earlier := range versions[1:] {
		if mcp.UpgradeGrace > 0 && now.Before(d.GraceEnd(earlier)) {
			d.Previous, parts = append(d.Previous, earlier), append(parts, earlier.Digest, mcp.UpgradeGrace.String())
		}
	}
	d.hash = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
	return d
}

// addStandIns lets agents that are too old for the recipe keep an earlier one while its grace lasts. It drops from the
// versions each recipe that is of no use for that.
func (d *Deployment) addStandIns(versions []RecipeVersion, now time.Time) {
	for i, earlier := range versions {
		versions[i].Recipe = nil
		if earlier.Recipe == nil || !d.Allows(earlier.Digest) {
			continue
		}
		mcp := *d.MCP
		mcp.Recipe = *earlier.Recipe
		if standIn := newDeployment(d.Name, &mcp, versions[i:], now); standIn.Protocol < d.Protocol {
			d.standIns, versions[i].Recipe = append(d.standIns, standIn), earlier.Recipe
		}
	}
}

// GraceEnd returns when an earlier recipe stops serving.
func (d *Deployment) GraceEnd(earlier RecipeVersion) time.Time {
	return earlier.Retired.Add(time.Duration(d.UpgradeGrace))
}

// Allows reports whether a recipe may serve this MCP.
func (d *Deployment) Allows(digest string) bool {
	return digest == d.Digest || slices.ContainsFunc(d.Previous, func(earlier RecipeVersion) bool { return earlier.Digest == digest })
}

// OwnerOnly reports whether a recipe serves only the owner of a device, whose account it uses. An empty digest
// stands for the current recipe. One whose grace has just ended is no longer known, and may have been such a recipe.
func (d *Deployment) OwnerOnly(digest string) bool {
	for _, earlier := range d.Previous {
		if earlier.Digest == digest {
			return earlier.SignsIn
		}
	}
	return d.Recipe.SignsIn() || digest != "" && digest != d.Digest
}

// SupportedBy reports whether an agent can be sent the recipe. One that has never connected may yet.
func (d *Deployment) SupportedBy(protocol edgeproto.Version) bool {
	return protocol == 0 || protocol >= d.Protocol
}

// For returns what an agent is asked to hold: the deployment itself, an earlier recipe under upgrade_grace if the
// agent is too old for this one, or else nil.
func (d *Deployment) For(protocol edgeproto.Version) *Deployment {
	if d.SupportedBy(protocol) {
		return d
	}
	for _, standIn := range d.standIns {
		if standIn.SupportedBy(protocol) {
			return standIn
		}
	}
	return nil
}

// Message returns what an agent is sent.
func (d *Deployment) Message(now time.Time) edgeproto.Deployment {
	m := edgeproto.Deployment{
		MCP: d.Name, Description: d.Description, Digest: d.Digest, Recipe: d.Recipe, CallTimeout: edgeproto.ToMillis(time.Duration(d.CallTimeout)),
	}
	for _, earlier := range d.Previous {
		m.Grace = append(m.Grace, edgeproto.Grace{Digest: earlier.Digest, Remaining: max(edgeproto.ToMillis(d.GraceEnd(earlier).Sub(now)), 0)})
	}
	return m
}

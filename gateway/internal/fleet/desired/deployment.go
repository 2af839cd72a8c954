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
	// hash covers all that a device is sent, apart from the time that is left.
	hash string
}

func newDeployment(name string, mcp *catalog.MCP, versions []RecipeVersion, now time.Time) *Deployment {
	d := &Deployment{MCP: mcp, Name: name, Digest: versions[0].Digest}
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

// GraceEnd returns when an earlier recipe stops serving.
func (d *Deployment) GraceEnd(earlier RecipeVersion) time.Time {
	return earlier.Retired.Add(time.Duration(d.UpgradeGrace))
}

// Allows reports whether a recipe may serve this MCP.
func (d *Deployment) Allows(digest string) bool {
	return digest == d.Digest || slices.ContainsFunc(d.Previous, func(earlier RecipeVersion) bool { return earlier.Digest == digest })
}

// SupportedBy reports whether an agent can be sent the recipe. One that has never connected may yet.
func (d *Deployment) SupportedBy(protocol edgeproto.Version) bool {
	return len(d.Recipe.Installs) == 0 || protocol == 0 || protocol >= edgeproto.V3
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

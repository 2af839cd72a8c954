package cloudsandbox

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// owner is whose folders a server has: a user's, everyone's if it is shared, or else no one's.
type owner struct {
	tenant, mcp, user string
	shared            bool
}

func ownerOf(cat *catalog.Catalog, mcp, user string) owner {
	if cat.MCPs[mcp].Isolation == catalog.IsolateShared {
		return owner{tenant: cat.Gateway.Tenant, mcp: mcp, shared: true}
	}
	return owner{tenant: cat.Gateway.Tenant, mcp: mcp, user: user}
}

// id names an owner's caches.
func (o owner) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %t", o.tenant, o.mcp, o.user, o.shared))
	return base32.HexEncoding.EncodeToString(sum[:10])
}

// dataOf returns an owner's path.data. Its form is a stored format. What is no one's need not last, and is a cache.
func (s *Sandbox) dataOf(o owner) (string, error) {
	tenant := filepath.Join(s.DataDir, statefile.Name(o.tenant))
	switch folder := filepath.Join(tenant, statefile.Name(o.mcp)); {
	case o.shared:
		return filepath.Join(folder, "shared"), statefile.MarkPrivate(tenant)
	case o.user != "":
		return filepath.Join(folder, statefile.Name(o.user)), statefile.MarkPrivate(tenant)
	}
	caches, err := s.claim()
	if err != nil {
		return "", err
	}
	return caches.data(o.id()), nil
}

// leavesData reports whether a launch extends its data folder, by a recipe's text or a person's value, to a path
// outside it. An unconfined server would find another person's data there.
func leavesData(launch catalog.Launch, data string) bool {
	for _, text := range slices.Concat([]string{launch.Command, launch.Cwd}, launch.Args, slices.Collect(maps.Values(launch.Env))) {
		for _, rest := range strings.Split(text, data)[1:] {
			// The path may end with the text, or where a list, a URL or a command line goes on.
			for end, r := range rest + " " {
				if strings.ContainsRune(" \t\n:;,?#'\"", r) && !strings.HasPrefix(filepath.Clean(data+rest[:end]), data) {
					return true
				}
			}
		}
	}
	return false
}

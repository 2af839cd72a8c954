package endpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	// Separator stands between an MCP's name and its tool's or prompt's.
	Separator = "__"
	tagLength = 8
)

// ExposedName returns the name under which /mcp or a toolset offers a tool or a prompt: MCP__NAME if clients accept that
// and it is within the limit, and otherwise a short form. It depends on nothing but its arguments, so it is the same on
// every gateway and for good.
func ExposedName(mcp, name string, limit int) string {
	if len(mcp)+len(Separator)+len(name) <= limit && !strings.ContainsFunc(name, unsafe) {
		return mcp + Separator + name
	}
	readable := shortMCP(mcp, limit) + Separator + strings.Map(func(r rune) rune {
		if unsafe(r) {
			return '_'
		}
		return r
	}, name)
	return readable[:min(len(readable), limit-tagLength-1)] + "_" + tag(name)
}

// shortMCP takes at most half of a short form.
func shortMCP(mcp string, limit int) string {
	if len(mcp) <= limit/2 {
		return mcp
	}
	return mcp[:limit/2-tagLength-1] + "-" + tag(mcp)
}

func unsafe(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}

func tag(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:tagLength/2])
}

// MayBeShort reports whether a name ends as a short form does. Only a manifest can tell what such a name stands for.
func MayBeShort(name string) bool {
	at := len(name) - tagLength - 1
	return at > 0 && name[at] == '_' && strings.Trim(name[at+1:], "0123456789abcdef") == ""
}

// Shortens reports whether a name is a tool's short form under any limit, such as one that has been changed since.
func Shortens(short, mcp, name string) bool {
	if !strings.HasPrefix(short, mcp[:1]) || !strings.HasSuffix(short, tag(name)) {
		return false
	}
	for limit := catalog.MinNameLength; limit <= catalog.MaxNameLength; limit++ {
		if ExposedName(mcp, name, limit) == short {
			return true
		}
	}
	return false
}

// SplitName returns the MCP that an exposed name belongs to, and the rest of the name.
func SplitName(cat *catalog.Catalog, exposed string, limit int) (mcp, rest string) {
	mcp, rest, _ = strings.Cut(exposed, Separator)
	if len(mcp) == limit/2 && cat.MCPs[mcp] == nil {
		for name := range cat.MCPs {
			if shortMCP(name, limit) == mcp {
				return name, rest
			}
		}
	}
	return mcp, rest
}

package listing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/endpoint"
)

const (
	// keptLength is how much of the instructions the strictest clients keep, in the units of a JavaScript string.
	keptLength = 2048
	// leastShare is the shortest excerpt that is worth its heading.
	leastShare = 24
	gap        = "\n\n"
)

// advice is one server's instructions.
type advice struct{ mcp, text string }

// instructions are the gateway's notices and the servers' advice.
type instructions struct {
	// merged and searched say how the endpoint lists its tools.
	merged, searched bool
	// purpose is a toolset's description.
	purpose string
	notices []string
	advice  []advice
}

// text puts the notices first. Where a client may cut the advice, each server has a share of what is kept, and those
// that need more follow in full. An endpoint that is searched is there to save room, and leaves such advice to the search.
func (in instructions) text() string {
	if in.purpose != "" {
		in.notices = append(in.notices, in.purpose)
	}
	var whole []string
	for _, a := range in.advice {
		if in.merged {
			a.text = fmt.Sprintf("# Server %q, whose tools and prompts are named %s%sNAME%s%s", a.mcp, a.mcp, endpoint.Separator, gap, redact.Clip(a.text, maxPartBytes))
		}
		whole = append(whole, a.text)
	}
	switch all := strings.Join(slices.Concat(in.notices, whole), gap); {
	case len(whole) == 0 || length(all) <= keptLength:
		return all
	case in.searched:
		return strings.Join(append(in.notices, "Some servers have instructions of their own: "+catalog.SearchTool+" returns them when `mcp` names the server."), gap)
	case len(whole) == 1:
		return all
	}
	room, needs := keptLength-length(strings.Join(in.notices, gap)), make([]int, len(whole))
	for i, a := range in.advice {
		room, needs[i] = room-length(gap+a.shortHeading()), length(a.text)
	}
	share := max(fairShare(room, needs), leastShare)
	var excerpts, rest []string
	for i, a := range in.advice {
		if needs[i] > share {
			a.text, rest = clip(a.text, share), append(rest, whole[i])
		}
		excerpts = append(excerpts, a.shortHeading()+a.text)
	}
	return strings.Join(slices.Concat(in.notices, excerpts, rest), gap)
}

func (a advice) shortHeading() string { return fmt.Sprintf("# Server %q\n", a.mcp) }

// fairShare returns the most that each may have, when those that need less leave the rest to the others.
func fairShare(room int, needs []int) int {
	needs = slices.SortedFunc(slices.Values(needs), cmp.Compare)
	for i, need := range needs {
		if share := room / (len(needs) - i); need > share {
			return share
		}
		room -= need
	}
	return keptLength
}

func length(text string) (units int) {
	for _, r := range text {
		units += utf16.RuneLen(r)
	}
	return units
}

// clip cuts a text that is longer than the limit.
func clip(text string, limit int) string {
	for i, r := range text {
		if limit -= utf16.RuneLen(r); limit < 1 {
			return text[:i] + "…"
		}
	}
	return text
}

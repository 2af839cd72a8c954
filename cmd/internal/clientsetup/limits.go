package clientsetup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// Warning is something that the user will miss in the client.
type Warning struct {
	// Kind is unknown_mcp, server_name, name_length, tool_count, description_length or instructions_length.
	Kind string `json:"kind"`
	// Message has the cause and the next step. It names a few of the Tools.
	Message string   `json:"message"`
	Tools   []string `json:"tools,omitempty"`
	// MaxNameLength is the setting that ends a name_length warning.
	MaxNameLength int `json:"max_name_length,omitzero"`
}

// limits is what a client cannot take. A zero limit is none.
type limits struct {
	name  nameLimit
	count countLimit
	text  textLimit
	// noUnderscore marks a client whose rules take a server's name to end at its first underscore.
	noUnderscore bool
}

// nameLimit bounds a tool's name, or with withServer that name and the server's together.
type nameLimit struct {
	most       int
	withServer bool
	// serverCut is how much of the server's name counts, and announced marks a client whose newer versions take the
	// name that the server gives itself.
	serverCut int
	announced bool
	effect    string
}

type countLimit struct {
	most   int
	effect string
}

// textLimit bounds the instructions, and each tool's description.
type textLimit struct {
	most           int
	effect, remedy string
}

// HasLimits reports whether what an endpoint offers can be too much for the client.
func (c Client) HasLimits() bool { return c.limits != limits{} }

// Check returns what the client would hide, cut or refuse of an offer.
func (c Client) Check(e Entry, offer gatewayclient.Offer) (warnings []Warning) {
	for _, w := range []Warning{c.checkServerName(e), c.checkNames(e, offer), c.checkCount(e, offer), c.checkDescriptions(offer), c.checkInstructions(e, offer)} {
		if w.Kind != "" {
			warnings = append(warnings, w)
		}
	}
	return warnings
}

func (c Client) checkServerName(e Entry) Warning {
	if !c.limits.noUnderscore || !strings.Contains(e.name(), "_") {
		return Warning{}
	}
	return Warning{Kind: "server_name", Message: fmt.Sprintf("%s's policies miss a server whose name has an underscore: pass --name %s.",
		c.Title, strings.ReplaceAll(e.name(), "_", "-"))}
}

// room returns the length of the longest tool's name that passes, under a server's name in the settings and the one that
// it gives itself.
func (l nameLimit) room(server int, announced string) int {
	if l.announced {
		server = max(server, length(announced))
	}
	if l.serverCut > 0 {
		server = min(server, l.serverCut)
	}
	if !l.withServer {
		server = 0
	}
	return l.most - server
}

func (c Client) checkNames(e Entry, offer gatewayclient.Offer) Warning {
	limit := c.limits.name
	var tools []string
	// What needs no operator is offered if it helps some tool: a server's name of spare characters, or the endpoint of an MCP.
	spare, alone := 0, ""
	for _, tool := range offer.Tools {
		if limit.most == 0 || length(tool.Name) <= limit.room(length(e.name()), offer.Server) {
			continue
		}
		tools = append(tools, tool.Name)
		if left := limit.most - length(tool.Name); length(tool.Name) <= limit.room(1, offer.Server) {
			spare = min(cmp.Or(spare, left), left)
		}
		mcp, own, _ := strings.Cut(tool.Name, gatewayclient.Separator)
		if e.Endpoint.MCP == "" && !isShortened(own) && length(own) <= limit.room(length(mcp), mcp) {
			alone = cmp.Or(alone, mcp)
		}
	}
	if tools == nil {
		return Warning{}
	}
	setting, step := limit.setting(e, offer)
	message := fmt.Sprintf("%s. This affects %s. %s", limit.effect, some(tools), step)
	if spare > 0 {
		message += fmt.Sprintf(" Or pass a shorter --name, of length %d at most.", spare)
	}
	if alone != "" {
		message += fmt.Sprintf(" Or connect an MCP by itself, where names have no prefix, as with --mcp %s.", redact.Line(alone))
	}
	if e.Endpoint.MCP != "" && !offer.Toolset && setting >= catalog.DefaultNameLength {
		message += fmt.Sprintf(" Or leave out --mcp: /mcp shortens names, by default to %d characters.", catalog.DefaultNameLength)
	}
	return Warning{Kind: "name_length", Message: message, Tools: tools, MaxNameLength: setting}
}

// isShortened reports whether a name ends as one that the gateway has cut. The server's own may be of any length.
func isShortened(name string) bool {
	tag := name[strings.LastIndex(name, "_")+1:]
	return len(tag) == 8 && strings.Trim(tag, "0123456789abcdef") == ""
}

// setting returns the largest max_name_length under which every name passes, and the step that sets it.
func (l nameLimit) setting(e Entry, offer gatewayclient.Offer) (most int, step string) {
	name := e.name()
	crowded := l.room(length(name), gatewayclient.OwnName) < catalog.MinNameLength
	if crowded {
		name = gatewayclient.OwnName
	}
	most = min(l.room(length(name), gatewayclient.OwnName), catalog.MaxNameLength)
	switch {
	case crowded && !slices.ContainsFunc(offer.Tools, func(tool gatewayclient.Tool) bool { return length(tool.Name) > most }):
		return 0, "Pass --name " + name + "."
	case e.Endpoint.MCP == "":
		step = fmt.Sprintf("Have an operator set max_name_length = %d in the gateway block", most)
	case offer.Toolset:
		step = fmt.Sprintf("Have an operator set max_name_length = %d in toolset %q", most, e.Endpoint.MCP)
	default:
		return most, fmt.Sprintf("This endpoint keeps the server's own names: have an operator declare a toolset with include %q {} and "+
			"max_name_length = %d, and connect that with --name %s.", e.Endpoint.MCP, most, name)
	}
	if crowded {
		step += ", and pass --name " + name
	}
	return most, step + "."
}

func (c Client) checkCount(e Entry, offer gatewayclient.Offer) Warning {
	limit := c.limits.count
	if limit.most == 0 || len(offer.Tools) <= limit.most {
		return Warning{}
	}
	message := fmt.Sprintf("You would see %d tools, and %s. ", len(offer.Tools), limit.effect)
	if e.Endpoint.MCP == "" || offer.Toolset {
		shares := slices.DeleteFunc(offer.Sizes().MCPs, func(share gatewayclient.Share) bool { return share.MCP == "" })
		slices.SortStableFunc(shares, func(a, b gatewayclient.Share) int { return b.Tools - a.Tools })
		var largest []string
		for _, share := range shares {
			largest = append(largest, fmt.Sprintf("%s (%d)", share.MCP, share.Tools))
		}
		message += "They come from " + some(largest) + ". "
	}
	step := "turn tools off in the client."
	if e.Endpoint.MCP == "" {
		step = "connect only the MCPs that you need, each with --mcp NAME (/mcp/NAME), or " + step
	}
	return Warning{Kind: "tool_count", Message: message + offer.HowToShorten() + " Or " + step}
}

func (c Client) checkDescriptions(offer gatewayclient.Offer) Warning {
	limit := c.limits.text
	var tools []string
	for _, tool := range offer.Tools {
		if limit.most > 0 && length(tool.Description) > limit.most {
			tools = append(tools, tool.Name)
		}
	}
	if tools == nil {
		return Warning{}
	}
	return Warning{Kind: "description_length", Tools: tools, Message: fmt.Sprintf("%s of a tool's description. This affects %s. To keep more, %s.",
		limit.effect, some(tools), limit.remedy)}
}

func (c Client) checkInstructions(e Entry, offer gatewayclient.Offer) Warning {
	limit := c.limits.text
	if limit.most == 0 || length(offer.Instructions) <= limit.most {
		return Warning{}
	}
	step := limit.remedy
	if e.Endpoint.MCP == "" {
		step = "connect a toolset, or each MCP by itself, with --mcp NAME (/mcp/NAME), or " + step
	} else if offer.Toolset {
		step = "have an operator include fewer MCPs in the toolset, or " + step
	}
	return Warning{Kind: "instructions_length", Message: fmt.Sprintf("%s of a server's instructions, and these have %d. To keep more, %s.",
		limit.effect, length(offer.Instructions), step)}
}

// length counts as JavaScript does, in which most clients are written.
func length(text string) int { return len(utf16.Encode([]rune(text))) }

// some lists the first few names, which may be anyone's text, on one line.
func some(names []string) string {
	const few, widest = 10, 128
	var shown []string
	for _, name := range names[:min(len(names), few)] {
		shown = append(shown, redact.Line(redact.Clip(name, widest)))
	}
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(names)-few)
	}
	return strings.Join(shown, ", ")
}

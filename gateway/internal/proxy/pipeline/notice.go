package pipeline

import (
	"errors"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// metaNotice is the member of a result's _meta in which the gateway says what a person should do soon.
const metaNotice = "fentaris/notice"

// addNotice tells a call that an earlier recipe serves what is due: beside its result, and in the refusals that the
// upgrade may cure. A hidden name gets the same words as an unknown one.
func (c *call) addNotice(reply upstream.Reply, err error) (upstream.Reply, error) {
	if declared := c.query.Catalog.MCPs[c.mcp]; declared == nil || declared.UpgradeGrace == 0 || !c.query.Rights.Reaches(c.mcp) {
		return reply, err
	}
	invalid, _ := errors.AsType[*mcpwire.Error](err)
	unknown := invalid != nil && invalid.Error() == c.unknown().Error()
	if reply.Result == nil && !unknown && !fault.Is(err, fault.ToolChanged) {
		return reply, err
	}
	route := c.route
	if route.Backend == nil {
		route, _ = c.session.Pins.Preview(&c.query) // With no route there is nothing to add.
	}
	switch due := route.Notice(); {
	case due == "":
	case err == nil:
		reply.Result = mcpwire.EditMeta(reply.Result, mcpwire.Member{Name: metaNotice, Value: mcpwire.Quote(due)})
	case unknown:
		err = &mcpwire.Error{Code: invalid.Code, Message: invalid.Message + ". " + due, Data: invalid.Data}
	default:
		changed := *fault.From(err, fault.ToolChanged)
		changed.Message += " " + due
		err = &changed
	}
	return reply, err
}

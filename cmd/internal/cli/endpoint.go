package cli

import (
	"github.com/spf13/cobra"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
)

// endpointFlags choose the gateway's MCP route, and who uses it.
type endpointFlags struct {
	gatewayclient.Endpoint
	as string
}

func (e *endpointFlags) addFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&e.as, "as", "", "act as `user:NAME` (operators only)")
	cmd.Flags().StringVar(&e.MCP, "mcp", "", "use /mcp/`NAME`: a toolset, or one MCP with its own tool names")
	cmd.Flags().StringVar(&e.Target, "target", "", "choose where servers run, as `MCP=TARGET,...`")
	cmd.Flags().StringVar(&e.Device, "device", "", "the device that session_device() means, by `name`")
	adviseOnRepeat(cmd, "mcp", "an endpoint serves one MCP or all, unless it is a toolset: name one of those, run the command once for each, or leave the flag out")
	adviseOnRepeat(cmd, "target", "join the choices with commas, as in --target git=builders,files=cloud")
	return cmd
}

// open prepares a session of its own on the route, with the user's credential.
func (e *endpointFlags) open(cmd *cobra.Command) (*gatewayclient.Session, error) {
	user, err := parseAs(e.as)
	if err != nil {
		return nil, err
	}
	gateway, err := gatewayclient.Find(cmd.Context())
	if err != nil {
		return nil, err
	}
	return e.Connect(gateway, user), nil
}

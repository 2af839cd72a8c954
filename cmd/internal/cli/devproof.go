package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const maxProofLines = 8

// prove shows an answer that came from a server on the device, through the public endpoint.
func (d *devSession) prove(ctx context.Context) error {
	var device adminapi.Device
	if err := d.awaitDevice(ctx, func(now adminapi.Device) bool {
		device = now
		return now.Status == "online" && !slices.ContainsFunc(now.Deployments, func(mcp adminapi.Deployment) bool { return mcp.Readiness != "ready" })
	}); err != nil {
		return err
	}
	out := d.cmd.OutOrStdout()
	printTable(out, nil, [][]string{
		{"Gateway", d.url + "/mcp"},
		{"Device", fmt.Sprintf("%s, enrolled for %s (sandbox: %s)", d.deviceName, d.user, device.Sandbox)},
	})
	var offered string
	for _, deployment := range device.Deployments {
		called, listed, err := d.tryServer(ctx, deployment.MCP)
		if errors.Is(err, errUnknownMCP) {
			continue // The device is in every pool, so it also holds what only others may use.
		} else if called || err != nil {
			return err
		}
		offered += fmt.Sprintf("  %s: %s\n", deployment.MCP, redact.Line(redact.Clip(strings.Join(listed, ", "), 300)))
	}
	if offered == "" {
		why := fmt.Sprintf("nothing that %q may use is placed on a device: add a placement, or try another --user", d.user)
		if d.check {
			return errors.New(why)
		}
		note(d.cmd, "\nNo request went through the device, because %s.", why)
		return nil
	}
	fmt.Fprintf(out, "\nThe device started its servers and listed their tools. None is read-only with no arguments, so none was called.\n%s", offered)
	return nil
}

// tryServer calls the first tool that is safe to call unasked, if the MCP has one.
func (d *devSession) tryServer(ctx context.Context, mcp string) (called bool, listed []string, err error) {
	public, err := adminapi.Remote(d.url, fixedToken(""))
	if err != nil {
		return false, nil, err
	}
	session := (&endpoint{mcp: mcp}).connect(public, "")
	defer session.close()
	tools, err := session.listTools(ctx)
	for _, tool := range tools {
		name := mcpwire.GetString(tool, "name")
		if listed = append(listed, name); !harmless(tool) {
			continue
		}
		began := time.Now()
		result, err := session.request(ctx, mcpwire.MethodCallTool, progressNotes{d.cmd}, mcpwire.Object(
			mcpwire.Member{Name: "name", Value: mcpwire.Quote(name)}, mcpwire.Member{Name: "arguments", Value: jsontext.Value("{}")}))
		if err != nil {
			return false, nil, err
		}
		var text strings.Builder
		printResult(&text, result)
		if mcpwire.Get(result, "isError").Kind() == 't' {
			return false, nil, fmt.Errorf("%s of %s failed: %s", name, mcp, text.String())
		}
		return true, listed, d.showAnswer(ctx, mcp, name, time.Since(began), text.String())
	}
	return false, listed, err
}

func harmless(tool jsontext.Value) bool {
	for range mcpwire.Elements(mcpwire.Get(mcpwire.Get(tool, "inputSchema"), "required")) {
		return false
	}
	return mcpwire.Get(mcpwire.Get(tool, "annotations"), "readOnlyHint").Kind() == 't'
}

// showAnswer takes from the audit log where the call ran, because an MCP on the device may also be placed in the cloud.
func (d *devSession) showAnswer(ctx context.Context, mcp, tool string, took time.Duration, text string) error {
	entries, err := adminapi.ReadAudit.Call(ctx, d.operator, adminapi.AuditQuery{MCP: mcp, Action: "call", NewestFirst: true, Limit: 1})
	if err != nil {
		return err
	}
	place := "the cloud"
	if len(entries) > 0 && entries[0].Device != "" {
		place = fmt.Sprintf("the device %q", entries[0].Device)
	}
	out, lines := d.cmd.OutOrStdout(), strings.Split(strings.TrimSpace(text), "\n")
	fmt.Fprintf(out, "\n%s answered from %s in %s:\n", paint(out, bold, redact.Line(mcp+"__"+tool)), place, took.Round(time.Millisecond))
	for _, line := range lines[:min(len(lines), maxProofLines)] {
		fmt.Fprintln(out, "  "+redact.Line(redact.Clip(line, 200)))
	}
	if len(lines) > maxProofLines {
		fmt.Fprintf(out, "  … and %d more lines\n", len(lines)-maxProofLines)
	}
	return nil
}

func (d *devSession) invite(stateDir string) {
	out := d.cmd.OutOrStdout()
	fmt.Fprintf(out, "\nConnect a client, with no key:\n  %s\n", paint(out, bold, connection{anonymous: true}.claudeCodeLine("fentaris", d.url+"/mcp")))
	fmt.Fprintf(out, "  fentaris connect cursor --url %s   # or claude-desktop, vscode\n", d.url)
	fmt.Fprintf(out, "\nOperate it from another terminal:\n  FENTARIS_STATE_DIR=%s fentaris status\n", shellWord(stateDir))
	fmt.Fprintf(out, "\nWatching %q for changes. Ctrl-C stops everything.\n", d.dir)
}

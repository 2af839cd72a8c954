package dev

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/cmd/internal/gatewayclient"
	"github.com/fentaris/fentaris-go/cmd/internal/terminal"
	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/aiclient"
)

const maxProofLines = 8

// prove shows an answer that came from a server on the device, through the public endpoint.
func (d *pair) prove(ctx context.Context) error {
	var device adminapi.Device
	if err := d.awaitDevice(ctx, func(now adminapi.Device) bool {
		device = now
		return now.Status == "online" && !slices.ContainsFunc(now.Deployments, func(mcp adminapi.Deployment) bool { return mcp.Readiness != "ready" })
	}); err != nil {
		return err
	}
	terminal.Table(d.Out, nil, [][]string{
		{"Gateway", d.url + "/mcp"},
		{"Device", fmt.Sprintf("%s, enrolled for %s (sandbox: %s)", d.deviceName, d.User, device.Sandbox)},
	})
	var listing string
	for _, deployment := range device.Deployments {
		called, listed, err := d.tryServer(ctx, deployment.MCP)
		if errors.Is(err, gatewayclient.ErrUnknownMCP) {
			continue // The device is in every pool, so it also holds what only others may use.
		} else if called || err != nil {
			return err
		}
		listing += fmt.Sprintf("  %s: %s\n", deployment.MCP, redact.Line(redact.Clip(strings.Join(listed, ", "), 300)))
	}
	if listing == "" {
		why := fmt.Sprintf("nothing that %q may use is placed on a device: add a placement, or try another --user", d.User)
		if d.Check {
			return errors.New(why)
		}
		terminal.Notef(d.Err, "\nNo request went through the device, because %s.", why)
		return nil
	}
	fmt.Fprintf(d.Out, "\nThe device started its servers and listed their tools. None is read-only with no arguments, so none was called.\n%s", listing)
	return nil
}

// tryServer calls the first tool that is safe to call unasked, if the MCP has one.
func (d *pair) tryServer(ctx context.Context, mcp string) (called bool, listed []string, err error) {
	public, err := gatewayclient.At(d.url, "")
	if err != nil {
		return false, nil, err
	}
	session := gatewayclient.Endpoint{MCP: mcp}.Connect(public, "")
	defer session.Close()
	tools, err := session.ListTools(ctx)
	for _, tool := range tools {
		name := mcpwire.GetString(tool, "name")
		listed = append(listed, name)
		if !harmless(tool) {
			continue
		}
		began := time.Now()
		result, failed, err := session.CallTool(ctx, name, jsontext.Value("{}"), nil)
		if err != nil {
			return false, nil, err
		}
		var text strings.Builder
		terminal.ToolResult(&text, result)
		if failed {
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
func (d *pair) showAnswer(ctx context.Context, mcp, tool string, took time.Duration, text string) error {
	entries, err := adminapi.ReadAudit.Call(ctx, d.operator, adminapi.AuditQuery{MCP: mcp, Action: "call", NewestFirst: true, Limit: 1})
	if err != nil {
		return err
	}
	place := "the cloud"
	if len(entries) > 0 && entries[0].Device != "" {
		place = fmt.Sprintf("the device %q", entries[0].Device)
	}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	fmt.Fprintf(d.Out, "\n%s answered from %s in %s:\n", terminal.Paint(d.Out, terminal.Bold, redact.Line(mcp+"__"+tool)), place, took.Round(time.Millisecond))
	for _, line := range lines[:min(len(lines), maxProofLines)] {
		fmt.Fprintln(d.Out, "  "+redact.Line(redact.Clip(line, 200)))
	}
	if len(lines) > maxProofLines {
		fmt.Fprintf(d.Out, "  … and %d more lines\n", len(lines)-maxProofLines)
	}
	return nil
}

func (d *pair) invite(stateDir string) {
	// A loopback address holds nothing that a client would read as a variable.
	settings, _ := aiclient.All()[0].Settings(aiclient.Entry{Origin: d.url})
	fmt.Fprintf(d.Out, "\nConnect a client, with no key:\n  %s\n", terminal.Paint(d.Out, terminal.Bold, settings.Command))
	fmt.Fprintf(d.Out, "  fentaris connect cursor --url %s   # or vscode, codex, gemini and more\n", d.url)
	fmt.Fprintf(d.Out, "\nOperate it from another terminal:\n  FENTARIS_STATE_DIR=%s fentaris status\n", redact.ShellWord(stateDir))
	fmt.Fprintf(d.Out, "\nWatching %q for changes. Ctrl-C stops everything.\n", d.Dir)
}

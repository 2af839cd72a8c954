// Package endpoint says which MCPs an endpoint shows, and under what names and URIs. It is pure.
package endpoint

import "github.com/fentaris/fentaris-go/engine/policy"

// Endpoint is the URL that a client uses: All, or the NAME of /mcp/NAME, which shows one MCP under its own names.
type Endpoint string

// All is /mcp. It shows every MCP, under exposed names and URIs.
const All Endpoint = ""

// Covers reports whether the endpoint would show an MCP to someone who may use it.
func (e Endpoint) Covers(mcp string) bool { return e == All || string(e) == mcp }

// Exists reports whether someone with these rights may know of the endpoint.
func (e Endpoint) Exists(rights *policy.View) bool { return e == All || rights.Reaches(string(e)) }

// MCPs returns those that the endpoint shows to someone with these rights, sorted.
func (e Endpoint) MCPs(rights *policy.View) []string {
	switch {
	case e == All:
		return rights.MCPs()
	case e.Exists(rights):
		return []string{string(e)}
	}
	return nil
}

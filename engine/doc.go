// Package engine holds no code. Its folders are what the gateway and the agent both build on, and are of two kinds.
//
// Pure decisions do no I/O and read no clock, so that a plan, a test and a running gateway agree: catalog, policy,
// placement and plan, with meter, fault and redact.
//
// The rest is the I/O that both roles share, and what it needs: mcpwire and edgeproto are the two protocols, upstream
// runs servers, install builds them, sandbox confines them, visits counts their tries at hosts, oauthclient gets their
// tokens, netguard keeps requests out of private networks, budget bounds memory, telemetry reports, syncs waits, and
// realpath, atomicfile and statefile work on files.
package engine

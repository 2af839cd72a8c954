// Package e2e tests the product from outside: gateways, agents and servers run as separate processes, and real clients
// talk to them over loopback. It holds only tests.
package e2e

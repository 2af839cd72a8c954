//go:build unix

package e2e

import "testing"

// The tests of managed mode share one PostgreSQL and one NATS server, which take longer to set up than most of them run.
func TestManagedMode(t *testing.T) {
	b := startBackend(t)
	t.Run("PostgreSQL keeps the store contract", b.postgresKeepsTheContract)
	t.Run("NATS keeps the broker contract", b.natsKeepsTheContract)
	t.Run("gateways that start together migrate once, and refuse a newer format", b.migratesOnceAndRefusesANewerFormat)
}

//go:build unix

package e2e

import "testing"

// The tests of one gateway run again, unchanged, with three gateways and a round-robin proxy in its place.
func TestScenariosPassThroughThreeGateways(t *testing.T) {
	b := startBackend(t)
	standIns.Store(t.Name(), func(t testing.TB, hcl string) *daemon { return b.startManaged(t, b.newDatabase(t), hcl, 3).daemon })
	defer standIns.Delete(t.Name())

	t.Run("calls and elicitation", TestRelay)
	t.Run("request state", TestRequestStateIsBoundToItsCall)
	t.Run("pools and pins", TestAPinNeverMovesWithinAPool)
	t.Run("sessions and revocation", TestSessionsAreListedEndedAndRevoked)
	t.Run("enrolment", TestAUserApprovesTheirOwnDeviceByItsCodeButNotIntoAPool)
}

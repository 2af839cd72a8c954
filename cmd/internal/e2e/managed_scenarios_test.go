//go:build unix

package e2e

import (
	"strings"
	"sync"
	"testing"
)

// The tests of one gateway run again, unchanged, with three gateways and a round-robin proxy in its place.
func TestScenariosPassThroughThreeGateways(t *testing.T) {
	t.Parallel()
	b := startBackend(t)
	var replaced sync.Map
	standIns.Store(t.Name(), func(t testing.TB, hcl string) *daemon {
		replaced.Store(strings.Split(t.Name(), "/")[1], true)
		return b.startManaged(t, b.newDatabase(t), hcl, 3).daemon
	})
	t.Cleanup(func() { standIns.Delete(t.Name()) })

	for name, scenario := range map[string]func(*testing.T){
		"calls-and-elicitation":    TestRelay,
		"request-state":            TestRequestStateIsBoundToItsCall,
		"pools-and-pins":           TestAPinNeverMovesWithinAPool,
		"edge-control":             TestEdgeControlReachesNoMoreThanTheCallerMay,
		"selections":               TestASelectionBecomesThePinAndChildrenLeaveItAlone,
		"limits":                   TestALimitAdmitsExactlyItsCalls,
		"edited-limits":            TestACountSurvivesEditsOfItsLimit,
		"approvals":                TestACallWaitsForSomeoneElse,
		"sessions-and-revocation":  TestSessionsAreListedEndedAndRevoked,
		"revocation-during-a-call": TestARevokedKeyOrADisabledUserLosesAnOpenCallAtOnce,
		"enrolment":                TestAUserApprovesTheirOwnDeviceByItsCodeButNotIntoAPool,
		"operator-clients":         TestAChatClientsTokenHasNoOperatorsPowers,
		"console-sessions":         TestConsoleSessionsAreBoundedAndEndWithTheirCredential,
		"servers":                  TestAnHTTPServersFailureIsToldEverywhereUntilItRecovers,
		"right-to-a-device":        TestADeviceGetsNoCallFromSomeoneWhoHasLostTheRightToIt,
		"authorization-refusals":   TestAKeyHoldersClientMeetsEveryRefusal,
	} {
		t.Run(name, func(t *testing.T) {
			t.Cleanup(func() {
				if _, found := replaced.Load(name); !found && !t.Skipped() {
					t.Error("the scenario did not get its gateway from startGateway, so it never met the three")
				}
			})
			scenario(t)
		})
	}
}

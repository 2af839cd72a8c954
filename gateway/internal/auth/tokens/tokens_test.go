package tokens

import (
	"testing"
	"time"
)

func TestARefreshTokenIsCurrentThenInGraceThenReused(t *testing.T) {
	var secrets Secrets
	began := time.Unix(1e9, 0)
	first, err := secrets.Redeem(secrets.IssueCode("id", "challenge", "ticket"), began)
	if err != nil {
		t.Fatal(err)
	}
	want := func(token string, after time.Duration, state RefreshState) (family string) {
		t.Helper()
		got, family := secrets.StateOf(token, began.Add(after))
		if got != state {
			t.Errorf("after %s it is in state %d, not %d", after, got, state)
		}
		return family
	}
	family := want(first, 0, Current)
	second := secrets.Rotate(family, first, began)
	want(first, refreshGrace, InGrace)
	want(first, refreshGrace+time.Second, Reused)
	want(second[:len(second)-1], 0, NeverIssued)
	if want(second, time.Hour, Current); secrets.Successor(family, first) != second || AuthorizationID(second) != "id" {
		t.Errorf("%s is not the successor of %s", second, first)
	}
	secrets.Rotate(family, second, began)
	want(first, 0, Reused)
}

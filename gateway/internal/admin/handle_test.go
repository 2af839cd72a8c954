package admin

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

func TestAnOperationEndsWithItsCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := whileValid(func(ctx context.Context, _ auth.Principal, long time.Duration) (string, error) {
			ctx, cancel := context.WithTimeout(ctx, long)
			defer cancel()
			<-ctx.Done()
			return "what it saw", nil
		})
		who := auth.Principal{Expires: time.Now().Add(time.Minute)}
		if out, err := wait(t.Context(), who, time.Second); out == "" || err != nil {
			t.Errorf("a short one: %q, %v", out, err)
		}
		if out, err := wait(t.Context(), who, time.Hour); out != "" || !errors.Is(err, errExpired) || !time.Now().Equal(who.Expires) {
			t.Errorf("a long one: %q, %v, %s after the expiry", out, err, time.Since(who.Expires))
		}
		if out, err := wait(t.Context(), auth.Principal{}, time.Hour); out == "" || err != nil {
			t.Errorf("one with no expiry: %q, %v", out, err)
		}
	})
}

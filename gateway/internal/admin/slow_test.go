package admin

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type recorded struct{ *httptest.ResponseRecorder }

func (r recorded) RoundTrip(*http.Request) (*http.Response, error) { return r.Result(), nil }

func TestASlowAnswerIsNeverSilentAndStillFails(t *testing.T) {
	for _, c := range []struct {
		takes          time.Duration
		refusal        error
		blanks, status int
	}{
		{0, nil, 0, 0},
		{0, errExpired, 0, http.StatusUnauthorized},
		{61 * time.Second, nil, 30, 0},
		{61 * time.Second, errExpired, 30, http.StatusOK},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			answerSlowly(w, func() (adminapi.Profile, error) {
				time.Sleep(c.takes)
				return adminapi.Profile{Kind: "cpu"}, c.refusal
			})
			if blanks := strings.Index(w.Body.String(), "{"); blanks != c.blanks || w.Flushed != (blanks > 0) {
				t.Errorf("%+v: %d blank lines, flushed: %t", c, blanks, w.Flushed)
			}
			client, _ := adminapi.Remote("https://gateway.example", func(context.Context) (string, error) { return "", nil })
			client.HTTPClient().Transport = recorded{w}
			out, err := adminapi.TakeProfile.Call(t.Context(), client, adminapi.ProfileRequest{})
			refusal, refused := errors.AsType[*adminapi.Error](err)
			if c.refusal == nil && (err != nil || out.Kind != "cpu") || c.refusal != nil && (!refused || refusal.Status != c.status || err.Error() != c.refusal.Error()) {
				t.Errorf("%+v: %+v, %v", c, out, err)
			}
		})
	}
}

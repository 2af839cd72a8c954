package netguard

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

// counting answers without a network.
type counting struct{ requests int }

func (c *counting) RoundTrip(*http.Request) (*http.Response, error) {
	c.requests++
	return httptest.NewRecorder().Result(), nil
}

func TestAnotherTransportGetsOnlyWhatIsWithinReach(t *testing.T) {
	through := &counting{}
	for reach, want := range map[Reach]error{Public: ErrOutOfReach, Private: nil} {
		response, found, err := Guard{Through: through}.Send(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1/", nil), reach)
		if !errors.Is(err, want) || found != Private {
			t.Errorf("within %d: found %d, %v", reach, found, err)
		}
		if err == nil {
			_ = response.Body.Close()
		}
	}
	if through.requests != 1 {
		t.Errorf("it was given %d requests", through.requests)
	}
}

package e2e

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// ask calls the operator API as the shell's commands would, but starts no process. It is for what nearly every test
// needs on its way: under the race detector, a start costs many times what the answer does.
func ask[In, Out any](s shell, route adminapi.Route[In, Out], in In) Out {
	s.t.Helper()
	client, err := s.operator()
	if err != nil {
		s.t.Fatal(err)
	}
	client.HTTPClient().Transport = hangingUp{client.HTTPClient().Transport}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	out, err := route.Call(ctx, client, in)
	if err != nil {
		s.t.Fatalf("%s: %v", route, err)
	}
	return out
}

// hangingUp leaves no connection open, like a command that exits. Tests count what a gateway holds on to.
type hangingUp struct{ http.RoundTripper }

func (h hangingUp) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Close = true
	return h.RoundTripper.RoundTrip(request)
}

func (s shell) operator() (*adminapi.Client, error) {
	if url := s.getenv("FENTARIS_URL"); url != "" {
		return adminapi.Remote(url, func(context.Context) (string, error) { return s.getenv("FENTARIS_TOKEN"), nil })
	}
	return adminapi.Local(s.getenv("FENTARIS_STATE_DIR"))
}

func (s shell) getenv(name string) string {
	for _, variable := range slices.Backward(s.env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

package mcphttp_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const limit = 32 << 20

type spaces struct{}

var someSpaces = strings.Repeat(" ", 32<<10)

func (spaces) Read(into []byte) (int, error) { return copy(into, someSpaces), nil }

// padded is a handshake of exactly this size.
func padded(size int64) io.Reader {
	return io.LimitReader(io.MultiReader(strings.NewReader(initialize), spaces{}), size)
}

// upload is a request whose length is not told if it is -1.
func (r *rig) upload(body io.Reader, length int64, headers ...string) *http.Request {
	request := r.request(http.MethodPost, "", headers...)
	request.Body, request.GetBody, request.ContentLength = io.NopCloser(body), nil, length
	return request
}

// pause is a part of a body that is empty, and takes so long to send.
type pause time.Duration

func (p pause) Read([]byte) (int, error) {
	time.Sleep(time.Duration(p))
	return 0, io.EOF
}

func TestAMessageHasAtMost32MiB(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		r.send(r.upload(padded(limit), limit)).want(http.StatusOK, "serverInfo")
		r.send(r.upload(padded(limit+1), limit+1)).want(http.StatusRequestEntityTooLarge, "32 MiB")
		r.send(r.upload(padded(100<<10), -1)).want(http.StatusOK, "serverInfo")
		r.send(r.upload(padded(limit+1), -1)).want(http.StatusRequestEntityTooLarge, "32 MiB")
	})
}

func TestAClientThatAsksFirstNeedNotSendTooMuch(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.transport.ExpectContinueTimeout = time.Hour
		body := &io.LimitedReader{R: spaces{}, N: limit + 1}
		r.send(r.upload(body, limit+1, "Expect: 100-continue")).want(http.StatusRequestEntityTooLarge)
		synctest.Wait()
		if body.N <= limit {
			t.Errorf("it sent %d bytes", limit+1-body.N)
		}
	})
}

func TestAClientHasThirtySecondsToSendEachMebibyte(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, r *rig) {
		slowly := func(piece int64) *http.Request {
			wait := pause(29 * time.Second)
			return r.upload(io.MultiReader(padded(piece), wait, io.LimitReader(spaces{}, piece), wait, io.LimitReader(spaces{}, piece)), 3*piece)
		}
		r.send(slowly(1<<20+64<<10)).want(http.StatusOK, "serverInfo")
		r.send(slowly(64<<10)).want(http.StatusBadRequest, "did not arrive whole")
	})
}

func TestOneUsersLargeMessagesHoldUpNoOneElse(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		const large = 1 << 20
		unsent, sender := io.Pipe()
		defer sender.Close()
		for range 3 {
			go func() {
				if response, err := r.transport.RoundTrip(r.upload(unsent, limit)); err == nil {
					_ = response.Body.Close()
				}
			}()
		}
		synctest.Wait()
		r.send(r.upload(padded(large), large, "Authorization: Bearer "+r.keyOf("bob"))).want(http.StatusOK)
		r.openSession()
		began := time.Now()
		r.send(r.upload(padded(large), large)).want(http.StatusTooManyRequests, "96 MiB").wantHeader("Retry-After", "1")
		if took := time.Since(began); took != 5*time.Second {
			t.Errorf("it waited %s for room", took)
		}
		must(0, sender.Close())
		r.send(r.upload(padded(large), large)).want(http.StatusOK)
	})
}

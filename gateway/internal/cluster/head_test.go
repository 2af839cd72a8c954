package cluster

import (
	"bytes"
	"net/http"
	"reflect"
	"strconv"
	"testing"
)

// FuzzHead checks that whatever is read as a head is written again as the same head.
func FuzzHead(f *testing.F) {
	f.Add(append(appendHead(nil, http.Header{"A": {"1", ""}, "B": {"\xff"}}, "200"), "body"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		status, header, body, err := cutResponseHead(data)
		if err != nil {
			return
		}
		again, headerAgain, bodyAgain, err := cutResponseHead(append(appendHead(nil, header, strconv.Itoa(status)), body...))
		if err != nil || again != status || !reflect.DeepEqual(header, headerAgain) || !bytes.Equal(body, bodyAgain) {
			t.Fatalf("%d %q %q came back as %d %q %q, error %v", status, header, body, again, headerAgain, bodyAgain, err)
		}
	})
}

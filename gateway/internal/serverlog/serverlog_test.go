package serverlog

import (
	"strconv"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/cluster"
)

func read(t *testing.T, l *Log, query adminapi.LogQuery) (logs adminapi.Logs, texts string) {
	t.Helper()
	logs, err := l.Read(t.Context(), query)
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range logs.Lines {
		texts += line.Text
	}
	return logs, texts
}

func TestAFollowerGetsEachLineOnce(t *testing.T) {
	l := New(cluster.Alone())
	for _, text := range []string{"a", "b", "c"} {
		l.Add("git", "alice", "s1", text)
		l.Add("other", "", "", "x")
	}
	first, texts := read(t, l, adminapi.LogQuery{MCP: "git", Limit: 2})
	if texts != "bc" || first.Lines[0].User != "alice" || first.Lines[0].Session != "s1" {
		t.Errorf("got %+v", first)
	}
	l.Add("git", "", "", "d")
	second, texts := read(t, l, adminapi.LogQuery{MCP: "git", After: first.Next})
	if _, more := read(t, l, adminapi.LogQuery{MCP: "git", After: second.Next}); texts != "d" || more != "" || second.Missed {
		t.Errorf("got %+v, and then %q", second, more)
	}
	if _, err := l.Read(t.Context(), adminapi.LogQuery{MCP: "git", After: "nonsense"}); err == nil {
		t.Error("a cursor that no gateway gave was taken")
	}
}

func TestWhatIsKeptIsBoundedAndAFollowerHearsOfALoss(t *testing.T) {
	l, long := New(cluster.Alone()), strings.Repeat("x", 2048-lineCost)
	start, _ := read(t, l, adminapi.LogQuery{MCP: "0"})
	for range 200 {
		l.Add("0", "", "", long)
	}
	if logs, _ := read(t, l, adminapi.LogQuery{MCP: "0", After: start.Next}); len(logs.Lines) != 128 || !logs.Missed {
		t.Errorf("kept %d lines, missed %v", len(logs.Lines), logs.Missed)
	}
	for i := range 128 * 70 {
		l.Add(strconv.Itoa(1+i/128), "", "", long)
	}
	if logs, _ := read(t, l, adminapi.LogQuery{MCP: "0", After: start.Next}); l.total != maxTotal || logs.Lines != nil || !logs.Missed {
		t.Errorf("holds %d bytes, and %d lines of the quietest; missed %v", l.total, len(logs.Lines), logs.Missed)
	}
}

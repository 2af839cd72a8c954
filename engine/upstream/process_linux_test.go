package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// stubbornTree prints the ids of three processes that ignore SIGTERM: a shell, its child, and an orphan in a session
// of its own.
const stubbornTree = `trap '' TERM HUP; sleep 600 & child=$!; orphan=$(setsid sleep 600 >/dev/null 2>&1 & echo $!); echo $$ $child $orphan;`

func running(pids []string) (alive []string) {
	for _, pid := range pids {
		if exists("/proc/" + pid) {
			alive = append(alive, pid)
		}
	}
	return alive
}

func readPIDs(t *testing.T, output io.Reader) []string {
	text, _ := bufio.NewReader(output).ReadString('\n')
	pids := strings.Fields(text)
	if len(running(pids)) != 3 {
		t.Fatalf("the tree did not start: %q", text)
	}
	return pids
}

func TestNoDescendantOutlivesAKilledParent(t *testing.T) {
	t.Parallel()
	self, _ := os.Executable()
	parent := exec.CommandContext(t.Context(), self, "parent", "sh", "-c", stubbornTree+"wait")
	output, err := parent.StdoutPipe()
	if err != nil || parent.Start() != nil {
		t.Fatal("the parent did not start", err)
	}
	pids := readPIDs(t, output)
	_ = parent.Process.Kill()
	_ = parent.Wait()
	eventually(t, "all have ended", func() bool { return running(pids) == nil })
}

func TestNoDescendantOutlivesAStopAndTheLastCommandRuns(t *testing.T) {
	t.Parallel()
	launch, marker := launchOf("sh", "-c", stubbornTree+"wait"), filepath.Join(t.TempDir(), "finally")
	launch.Finally = []string{"touch", marker}
	ctx, cancel := context.WithCancel(t.Context())
	output, writer := io.Pipe()
	ended := make(chan error)
	go func() { ended <- Run(ctx, launch, writer, nil) }()
	pids := readPIDs(t, output)
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) || running(pids) != nil || !exists(marker) {
		t.Errorf("error %v, still running %v, last command ran %v", err, running(pids), exists(marker))
	}
}

func TestNoDescendantOutlivesItsCommand(t *testing.T) {
	t.Parallel()
	var output strings.Builder
	err := Run(t.Context(), launchOf("sh", "-c", stubbornTree+"exit 7"), &output, nil)
	pids := strings.Fields(output.String())
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || len(pids) != 3 || running(pids) != nil {
		t.Errorf("error %v, of %v still running %v", err, pids, running(pids))
	}
}

func TestADeathIsNoticedThoughAChildHoldsTheOutput(t *testing.T) {
	t.Parallel()
	self, _ := os.Executable()
	s := open(t, launchOf("sh", "-c", `sleep 600 & exec "$0" fake`, self), Config{})
	_, err := s.Call(t.Context(), toolCall(legacyClient, nil, "die", "0"))
	wantFault(t, err, reasonExited, true, "status 3")
}

func TestAServerThatChokesOnDiscoveryIsStartedAfresh(t *testing.T) {
	t.Parallel()
	s := open(t, fakeLaunch("wedges"), Config{Patience: 10 * time.Millisecond})
	s.must(toolCall(statelessClient, nil, "echo", "1"))
	s.wantStarts(2)
}

func TestArgumentsArriveByteForByte(t *testing.T) {
	t.Parallel()
	const odd = "a b \"$HOME\" caf\xe9\n"
	var output strings.Builder
	if err := Run(t.Context(), launchOf("printf", "%s", odd), &output, nil); err != nil || output.String() != odd {
		t.Errorf("got %q, error %v", output.String(), err)
	}
}

func TestClosedServersLeaveNoDescriptorOrChild(t *testing.T) {
	count := func() (descriptors, children int) {
		entries, _ := os.ReadDir("/proc/self/fd")
		return len(entries), len(childrenByParent()[os.Getpid()])
	}
	round := func(i int) {
		s := open(t, fakeLaunch(), Config{})
		if got := mcpwire.Get(s.tool("echo", strconv.Itoa(i)), "arguments", "a"); string(got) != strconv.Itoa(i) {
			t.Errorf("got %s", got)
		}
		_ = s.Close()
	}
	before, _ := count()
	for i := range 10 {
		round(i)
	}
	// The runtime's poller may have opened two of its own.
	eventually(t, "all is released", func() bool { descriptors, children := count(); return descriptors <= before+2 && children == 0 })
}

func TestAProcessThatWasGoneBeforeItsGreetingDidNotHearIt(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	s := &stdio{conn: newConn(&Config{}, Launch{}), stdin: writer, writing: make(chan struct{}, 1)}
	s.conn.fail(&failure{reason: reasonExited})
	if s.rawStdin, err = writer.SyscallConn(); err != nil {
		t.Fatal(err)
	}
	frame := []byte("{}")
	if err := s.send(t.Context(), &frame, nil); err == nil || s.heard() {
		t.Errorf("heard is %t after %v", s.heard(), err)
	}
}

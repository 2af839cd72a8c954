package rawio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// connect returns the two ends of a connection, of this package's kind or of net's.
func connect(t *testing.T, raw bool) (dialled, accepted net.Conn) {
	listener, dial := must(net.Listen("tcp", "127.0.0.1:0")), new(net.Dialer).DialContext
	defer listener.Close()
	if raw {
		listener, dial = Listener(listener), Dialer(dial)
	}
	dialled = must(dial(t.Context(), "tcp", listener.Addr().String()))
	accepted = must(listener.Accept())
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	for _, end := range []net.Conn{dialled, accepted} {
		if _, wrapped := end.(*conn); wrapped != raw {
			t.Fatalf("got a %T", end)
		}
	}
	return dialled, accepted
}

func TestMoreThanASocketHoldsArrivesWhole(t *testing.T) {
	near, far := connect(t, true)
	sent := make([]byte, 24<<20)
	must(rand.NewChaCha8([32]byte{}).Read(sent))
	go func() {
		must(near.Write(sent))
		_ = near.(interface{ CloseWrite() error }).CloseWrite()
	}()
	if got := must(io.ReadAll(far)); !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes, or other ones", len(got))
	}
}

// net/http and the code that explains failures both go by the form of an error.
func TestAConnectionFailsAsOneOfPackageNetDoes(t *testing.T) {
	reset := func(near, far net.Conn) {
		_, _ = far.(interface{ SetLinger(int) error }).SetLinger(0), far.Close()
	}
	read := func(c net.Conn) (int, error) { return c.Read(make([]byte, 1)) }
	for name, fail := range map[string]func(near, far net.Conn) (int, error){
		"nothing to do": func(near, _ net.Conn) (int, error) { must(near.Write(nil)); return near.Read(nil) },
		"the end":       func(near, far net.Conn) (int, error) { _ = far.Close(); return read(near) },
		"a reset":       func(near, far net.Conn) (int, error) { reset(near, far); return read(near) },
		"a write after a reset": func(near, far net.Conn) (int, error) {
			reset(near, far)
			_, _ = read(near)
			return near.Write([]byte("x"))
		},
		"closed while it waits": func(near, _ net.Conn) (int, error) {
			time.AfterFunc(time.Millisecond, func() { _ = near.Close() })
			return read(near)
		},
		"a read's deadline": func(near, _ net.Conn) (int, error) {
			_ = near.SetReadDeadline(time.Now().Add(time.Millisecond))
			return read(near)
		},
		"a write's deadline": func(near, _ net.Conn) (int, error) {
			_ = near.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
			count, err := near.Write(make([]byte, 64<<20))
			return min(count, 1), err
		},
	} {
		describe := func(raw bool) string {
			count, err := fail(connect(t, raw))
			text := fmt.Sprintf("%d %T %v %v %v", count, err, err, os.IsTimeout(err), errors.Is(err, net.ErrClosed))
			return regexp.MustCompile(`:\d+`).ReplaceAllString(text, ":PORT")
		}
		if got, want := describe(true), describe(false); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAPipeTakesWhatFitsAndNoOneWaits(t *testing.T) {
	from, to, _ := os.Pipe()
	defer to.Close()
	raw, sent := must(to.SyscallConn()), make([]byte, 4<<20)
	taken := must(WriteNow(raw, sent))
	if more := must(WriteNow(raw, sent)); taken == 0 || taken == len(sent) || more != 0 {
		t.Fatalf("it took %d, and then %d", taken, more)
	}
	must(io.ReadFull(Reader(from), sent[:taken]))
	_ = from.Close()
	if _, err := WriteNow(raw, sent); !errors.Is(err, syscall.EPIPE) {
		t.Errorf("with no reader: %v", err)
	}
}

func TestAPipeThatBlocksIsLeftToTheScheduler(t *testing.T) {
	from, to, _ := os.Pipe()
	defer from.Close()
	defer to.Close()
	if Reader(from) == io.Reader(from) {
		t.Error("a pipe of Go's own is not read directly")
	}
	if err := syscall.SetNonblock(int(from.Fd()), false); err != nil || Reader(from) != io.Reader(from) {
		t.Errorf("a read of this pipe would hold its processor; error %v", err)
	}
}

// Another process writes, since any ordinary system call of this one would wake the monitor.
func TestLongWorkAfterAReadIsStillPreempted(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first, toFirst, _ := os.Pipe()
	second, toSecond, _ := os.Pipe()
	writer := exec.Command("sh", "-c", "sleep 0.2; echo; sleep 0.1; echo >&2")
	writer.Stdout, writer.Stderr = toFirst, toSecond
	if err := errors.Join(writer.Start(), toFirst.Close(), toSecond.Close()); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _, _ = writer.Wait(), first.Close(), second.Close() }()
	var served atomic.Bool
	go func() {
		must(Reader(second).Read(make([]byte, 1)))
		served.Store(true)
	}()
	must(Reader(first).Read(make([]byte, 1)))
	for giveUp := time.Now().Add(10 * time.Second); !served.Load(); {
		if time.Now().After(giveUp) {
			t.Fatal("the second pipe waits for this loop to end")
		}
	}
}

package nats

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"
)

// greet is a server's part of the handshake. It reports whether the client did its own.
func greet(conn net.Conn, maxPayload int) bool {
	_ = conn.SetDeadline(time.Now().Add(2 * timeout))
	fmt.Fprintf(conn, "INFO {\"max_payload\":%d}\r\n", maxPayload)
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if lines.Text() == "PING" {
			_, err := fmt.Fprint(conn, "PONG\r\n")
			return err == nil
		}
	}
	return false
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestNothingWaitsForAServerThatAcceptsAndSaysNothing(t *testing.T) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan net.Conn, 2)
	go func() {
		if first, err := listener.Accept(); err == nil && greet(first, 1000) {
			accepted <- first
		}
		if second, err := listener.Accept(); err == nil {
			accepted <- second
		}
	}()
	b, err := Open("nats://"+listener.Addr().String(), "tenant")
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	(<-accepted).Close()
	silent := <-accepted
	defer silent.Close()

	eventually(t, "it is disconnected", func() bool { return b.Check() != nil })
	if err := b.Publish("topic", nil); err == nil || b.Describe().MaxMessage != 1000 {
		t.Errorf("got error %v and %+v", err, b.Describe())
	}
	if !greet(silent, 2000) {
		t.Fatal("the answers came only when the attempt to reconnect had been given up")
	}
	eventually(t, "it is connected again", func() bool { return b.Check() == nil && b.Describe().MaxMessage == 2000 })
}

func TestAnAddressIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, address := range []string{
		"", "app:MARKER@host", "http://app:MARKER@host", "nats://app:MARKER%@host", "nats://host,app:MARKER@host",
		"nats://app:MARKER?x@host", "nats://host?password=MARKER", "nats://host?ca=%MARKER",
	} {
		if _, _, err := parse(address); err == nil || strings.Contains(err.Error(), "MARKER") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

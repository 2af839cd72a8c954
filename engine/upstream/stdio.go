package upstream

import (
	"bytes"
	"context"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/rawio"
)

const (
	// pipeBytes is what a new pipe holds.
	pipeBytes = 64 << 10
	// drainGrace is how long the output of a process that has exited is still read, if its children hold the pipe.
	drainGrace = 250 * time.Millisecond
)

// stdio carries messages to and from a process, one on each line.
type stdio struct {
	conn                  *conn
	tree                  *tree
	stdin, stdout, stderr *os.File
	rawStdin              syscall.RawConn
	// writing is held by whoever is writing a message. It is a channel so that waiting for it can be given up.
	writing chan struct{}
	// written counts what the pipe has taken at once, which a greeting always is. Its lock is held across the write.
	written   int
	writtenMu sync.Mutex
	// widened marks pipes that were made larger, at the first message that did not fit.
	widened atomic.Bool
}

func startStdio(c *conn) error {
	var ours, theirs [3]*os.File
	for i := range ours {
		reader, writer, err := os.Pipe()
		if err != nil {
			closeAll(ours[0], ours[1])
			return err
		}
		if ours[i], theirs[i] = reader, writer; i == 0 {
			ours[i], theirs[i] = writer, reader
		}
		defer closeAll(theirs[i])
	}
	s := &stdio{conn: c, stdin: ours[0], stdout: ours[1], stderr: ours[2], writing: make(chan struct{}, 1)}
	var err error
	if s.rawStdin, err = s.stdin.SyscallConn(); err == nil {
		s.tree, err = startLaunch(c.launch, theirs[0], theirs[1], theirs[2])
	}
	if err != nil {
		closeAll(s.stdin, s.stdout, s.stderr)
		return err
	}
	c.transport = s
	go s.supervise()
	return nil
}

// supervise reads the process's output, and fails the connection with the cause when either ends.
func (s *stdio) supervise() {
	outputEnded, logEnded := make(chan struct{}), make(chan struct{})
	go func() { s.readOutput(); close(outputEnded) }()
	go func() { s.readLog(); close(logEnded) }()
	if s.conn.launch.Notices != nil {
		go s.readNotices()
	}
	ended := &failure{reason: reasonExited, text: "closed its standard output"}
	select {
	case <-outputEnded:
	case <-s.tree.exited:
		closedWithin(outputEnded, drainGrace)
	}
	if closedWithin(s.tree.exited, leaveGrace) {
		if ended.text = s.tree.status; s.tree.limited {
			ended.reason, ended.final = reasonLimit, true
		}
		closedWithin(logEnded, drainGrace)
	}
	ended.log = s.conn.output.last()
	s.conn.fail(ended)
	<-s.tree.gone
	closedWithin(logEnded, drainGrace)
	closeAll(s.stdout, s.stderr)
	s.conn.output.flush()
	if s.widened.Swap(true) {
		widenedServers.Add(-1)
	}
}

var widenedServers atomic.Int32

// widen lets a large message cross in one piece, not in sixteen turns of two processes. Only a few servers get this,
// because a user whose pipes hold too much in all is given tiny ones from then on, in every program.
func (s *stdio) widen() {
	const maxWidened, size = 8, 1 << 20
	if s.widened.Load() {
		return
	}
	if widenedServers.Add(1) > maxWidened || s.widened.Swap(true) {
		widenedServers.Add(-1)
		return
	}
	resizePipe(s.stdin, size)
	resizePipe(s.stdout, size)
}

func (s *stdio) readOutput() {
	lines, meter := newLineReader(rawio.Reader(s.stdout), pipeBytes, mcpwire.MaxMessageBytes), s.conn.meterFor(s.conn.ctx, nil)
	lines.admit = meter.admit
	for {
		l, err := lines.next()
		if err != nil {
			return
		}
		if len(l.text) > pipeBytes {
			s.widen()
		}
		l.text, l.lease = bytes.TrimPrefix(l.text, []byte("\ufeff")), meter.lease
		s.conn.receiveOrLog(l, nil)
		meter.release()
	}
}

func (s *stdio) readLog() {
	lines := newLineReader(s.stderr, edgeBytes, maxCleanedLine)
	for {
		l, err := lines.next()
		if err != nil {
			return
		}
		s.conn.output.add(l)
	}
}

func (s *stdio) readNotices() {
	for notice := range s.conn.launch.Notices {
		s.conn.output.add(line{text: []byte(notice)})
	}
}

// send writes on the caller's goroutine what the pipe takes at once, which is most messages whole. Another goroutine
// writes the rest of a request, so a server that has stopped reading holds up no caller and never gets half a message.
func (s *stdio) send(ctx context.Context, frame *[]byte, c *call) error {
	mcpwire.Flatten(*frame)
	*frame = append(*frame, '\n')
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	if len(*frame) > pipeBytes {
		s.widen()
	}
	s.writtenMu.Lock()
	count, err := rawio.WriteNow(s.rawStdin, *frame)
	s.written += count
	s.writtenMu.Unlock()
	if err == nil && count < len(*frame) {
		finish := func() {
			_, _ = s.stdin.Write((*frame)[count:])
			<-s.writing
			putBuffer(frame)
		}
		if c == nil {
			finish()
			return nil
		}
		written := c.Body.Retain()
		go func() { finish(); written() }()
		return nil
	}
	<-s.writing
	putBuffer(frame)
	if err != nil {
		// The process is most likely exiting, which is the better explanation.
		closedWithin(s.conn.ctx.Done(), leaveGrace+2*drainGrace)
		s.conn.fail(&failure{reason: reasonExited, text: "closed its standard input", log: s.conn.output.last()})
		return s.conn.cause()
	}
	return nil
}

func (s *stdio) takeTurn(ctx context.Context) error {
	select {
	case s.writing <- struct{}{}:
		return nil
	default:
	}
	select {
	case s.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return interrupted(ctx)
	case <-s.conn.ctx.Done():
		return s.conn.cause()
	case <-time.After(s.conn.config.CallTimeout):
		s.conn.fail(&failure{reason: reasonTimeout, text: "stopped reading its standard input"})
		return s.conn.cause()
	}
}

func (s *stdio) abandon(c *call) { s.conn.sendCancelled(c) }

func (s *stdio) heard() bool {
	s.writtenMu.Lock()
	defer s.writtenMu.Unlock()
	unread, known := unreadBytes(s.rawStdin)
	return known && unread < s.written
}

func (s *stdio) established() {}

func (s *stdio) close() {
	s.tree.stop()
	closeAll(s.stdin)
	<-s.tree.gone
}

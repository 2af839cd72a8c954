//go:build unix

package e2e

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// server is a PostgreSQL or NATS server of a test's own, on loopback.
type server struct {
	t       testing.TB
	address string
	command func() *exec.Cmd
	// ready is what it prints once it serves, and quit the signal that ends it without waiting for its clients.
	ready string
	quit  syscall.Signal
	// dir is PostgreSQL's data folder.
	dir string
	*process
}

func freeAddress(t testing.TB) (address, port string) {
	t.Helper()
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serverProgram also looks where Debian puts servers, which is not on an ordinary user's PATH.
func serverProgram(t testing.TB, name, debianFolder string) string {
	t.Helper()
	if found, _ := filepath.Glob(filepath.Join(debianFolder, name)); len(found) > 0 {
		return slices.Max(found)
	}
	return needProgram(t, name)
}

func (s *server) start() {
	s.t.Helper()
	p := &process{t: s.t, cmd: s.command(), output: &transcript{}, done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p.output, p.output
	must(s.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // await reports an early exit.
		close(p.done)
	}()
	if s.process == nil { // After a restart too, it must outlast the gateways that use it.
		s.t.Cleanup(s.stop)
	}
	s.process = p
	p.await(s.ready)
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(s.quit) // It may be stopped already.
	<-s.done
}

func startNATS(t testing.TB) *server {
	t.Helper()
	program := serverProgram(t, "nats-server", "/usr/sbin")
	address, port := freeAddress(t)
	s := &server{t: t, address: address, ready: "Server is ready", quit: syscall.SIGKILL, command: func() *exec.Cmd {
		return exec.CommandContext(context.Background(), program, "--addr", "127.0.0.1", "--port", port)
	}}
	s.start()
	return s
}

func startPostgres(t testing.TB) *server {
	t.Helper()
	initdb, postgres := serverProgram(t, "initdb", "/usr/lib/postgresql/*/bin"), serverProgram(t, "postgres", "/usr/lib/postgresql/*/bin")
	dir, err := os.MkdirTemp("", "postgres") //nolint:usetesting // Another account cannot enter t.TempDir.
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })

	var account *syscall.Credential
	if os.Getuid() == 0 { // PostgreSQL does not run as root.
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.Background(), program, append(args, "-D", dir)...)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: account}
		return cmd
	}
	if output, err := command(initdb, "-U", "fentaris", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	address, port := freeAddress(t)
	s := &server{t: t, address: address, dir: dir, ready: "database system is ready to accept", quit: syscall.SIGINT, command: func() *exec.Cmd {
		return command(postgres, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-N", "500")
	}}
	s.start()
	return s
}

// backend is what managed mode runs on.
type backend struct {
	postgres, nats *server
	// env is added to that of each gateway.
	env []string
}

func startBackend(t testing.TB) backend {
	t.Helper()
	return backend{nats: startNATS(t), postgres: startPostgres(t)}
}

// revive starts whichever server a failed test has left stopped.
func (b backend) revive() {
	for _, s := range []*server{b.postgres, b.nats} {
		if s.exited() {
			s.start()
		}
	}
}

func (b backend) brokerURL() string { return "nats://" + b.nats.address }

func (b backend) databaseURL(name string) string {
	return "postgres://fentaris@" + b.postgres.address + "/" + name + "?sslmode=disable"
}

// newDatabase returns the URL of an empty database.
func (b backend) newDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	runSQL(t, b.databaseURL("postgres"), "CREATE DATABASE "+name)
	return b.databaseURL(name)
}

// runSQL runs a statement, and reads its one row into results if there are any.
func runSQL(t testing.TB, url, statement string, results ...any) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	if len(results) > 0 {
		must(t, conn.QueryRow(t.Context(), statement).Scan(results...))
		return
	}
	_, err = conn.Exec(t.Context(), statement)
	must(t, err)
}

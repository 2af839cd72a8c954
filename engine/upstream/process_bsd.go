//go:build unix && !linux

package upstream

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func selfPath() (string, error) { return os.Executable() }

// adoptOrphans cannot adopt here, so descendants are known only by their process group.
func adoptOrphans() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalDescendants(group int, signal unix.Signal) { _ = unix.Kill(-group, signal) }

func unreadBytes(syscall.RawConn) (count int, known bool) { return 0, false }

func resizePipe(*os.File, int) {}

// limiter has nothing to do here, where no order has limits.
type limiter struct{ Limits }

func (*limiter) start(o order, attributes *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(o.Path, append([]string{o.Path}, o.Args...), attributes)
}

func (*limiter) watch(<-chan struct{}) bool { return false }
func (*limiter) excess() string             { return "" }
func (*limiter) kill()                      {}
func (*limiter) release()                   {}

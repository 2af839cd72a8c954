package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

const (
	shimArgument = "fentaris-sandbox"
	shimVariable = "FENTARIS_SANDBOX"
	// maxOrder is what the kernel allows one environment variable, less its name.
	maxOrder = 128<<10 - 32
	// exitRefused is what a shell reports for a command that could not be run.
	exitRefused = 126
)

// order is what the shim is told. The process's own variables travel in it, so that one such as LD_PRELOAD cannot act
// before the sandbox is in place.
type order struct {
	Needs, Read, Write, Own, Sockets []string
	Hidden                           []string
	NoNetwork                        bool
	Env                              map[string]string
	// Files are the grants, among Read and Write, that are single files.
	Files []string
	// Door is set for a process with hosts.
	Door *hostfilter.Door
	// ABI is the version of Landlock to use.
	ABI int
}

// The shim is this binary run again. It starts here so that it works in any program that imports the package.
func init() {
	if len(os.Args) > 2 && os.Args[1] == shimArgument && os.Getenv(shimVariable) != "" {
		status, err := run(os.Getenv(shimVariable), os.Args[2:])
		if err != nil {
			warn("%v", err)
			os.Exit(exitRefused)
		}
		exitAs(status)
	}
}

func confine(launch catalog.Launch, spec Spec, door *hostfilter.Door) (catalog.Launch, error) {
	o := order{
		Door:      door,
		ABI:       landlockABI(),
		Read:      slices.Concat(spec.Read, spec.Declared.Read, canonical(spec.Installed...)),
		Write:     spec.Write,
		Own:       canonical(spec.private()...),
		Hidden:    slices.Concat(spec.Hidden, canonical(spec.Withheld...)),
		NoNetwork: spec.Declared.NoNetwork,
		Env:       launch.Env,
		Files:     regularFiles(slices.Concat(spec.Read, spec.Write)),
	}
	foreign := slices.Concat(o.Write, o.Own, spec.Read, spec.Installed, canonical(spec.Installed...), spec.private())
	o.Needs = slices.Concat(canonical(systemPaths...), programNeeds(launch, foreign).paths)
	if os.Geteuid() == 0 {
		o.Hidden = slices.Concat(o.Hidden, rootSecrets)
	}
	if !o.NoNetwork && door == nil { // These would look up any name.
		o.Sockets = canonical(nameServices...)
	}
	encoded, err := json.Marshal(o)
	if err != nil || len(encoded) > maxOrder {
		return catalog.Launch{}, errors.New("the server's environment and granted paths come to more than 128 KiB")
	}
	return catalog.Launch{
		Command: "/proc/self/exe", // It stays right when the binary is replaced by an upgrade.
		Args:    slices.Concat([]string{shimArgument, launch.Command}, launch.Args),
		Env:     map[string]string{shimVariable: string(encoded)},
		Cwd:     launch.Cwd,
	}, nil
}

// run starts the command in the sandbox and stays as its parent and broker: only an ancestor may read a process's
// memory on every system. It returns how the command ended.
func run(encoded string, command []string) (unix.WaitStatus, error) {
	var o order
	if err := json.Unmarshal([]byte(encoded), &o); err != nil {
		return 0, fmt.Errorf("read %s: %w", shimVariable, err)
	}
	failure := os.Unsetenv(shimVariable)
	for name, value := range o.Env {
		failure = errors.Join(failure, os.Setenv(name, value))
	}
	if failure != nil {
		return 0, fmt.Errorf("set the environment: %w", failure)
	}
	// One thread of this process is in the sandbox, so Landlock alone would let the command into all of its memory.
	if err := cmp.Or(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return 0, fmt.Errorf("close the broker to the command: %w", err)
	}
	b, err := newBroker(o)
	if err != nil {
		return 0, err
	}
	signals, listeners := catchSignals(), make(chan listener, 1)
	var pid int
	err = onOwnThread(dropCapabilities, func() {
		l := <-listeners
		_ = b.serve(l)
		unix.Close(int(l)) // Calls then fail, where they would wait for ever.
	})
	if err != nil {
		return 0, fmt.Errorf("drop capabilities: %w", err)
	}
	err = onOwnThread(func() (err error) {
		pid, err = start(o, command, listeners)
		return err
	}, func() { select {} }) // The command is killed when this thread ends.
	if err != nil {
		return 0, err
	}
	blank(command)
	os.Stdin.Close()
	os.Stdout.Close()
	return await(pid, signals), nil
}

// onOwnThread runs prepare on a thread that runs no other code, and returns its result. After a success, that thread
// goes on with then.
func onOwnThread(prepare func() error, then func()) error {
	prepared := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := prepare()
		if prepared <- err; err == nil {
			then()
		}
	}()
	return <-prepared
}

// start confines the calling thread, and starts the command from it.
func start(o order, command []string, listeners chan<- listener) (pid int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, fmt.Errorf("give up new privileges: %w", err)
	}
	if err := restrictFiles(o); err != nil {
		return 0, fmt.Errorf("restrict files: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return 0, fmt.Errorf("drop capabilities: %w", err)
	}
	l, err := restrictCalls(o)
	if err != nil {
		return 0, fmt.Errorf("restrict system calls: %w", err)
	}
	if l >= 0 {
		listeners <- l
	}
	pid, err = syscall.ForkExec(command[0], command, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return 0, fmt.Errorf("start the command: %w", err)
	}
	return pid, nil
}

// dropCapabilities empties the permitted set, and with it the ambient one. With no new privileges, not even root gets
// any back by running a program.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

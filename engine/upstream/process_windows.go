package upstream

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// startTree runs the order in a job object. Windows ends a job's processes when its last handle closes, so no shim
// is needed to outlive this process.
func startTree(o order, stdin io.Reader, stdout, stderr io.Writer) (*tree, error) {
	cmd := &exec.Cmd{
		Path: o.Path, Args: append([]string{o.Path}, o.Args...), Env: o.Env, Dir: o.Dir,
		Stdin: stdin, Stdout: stdout, Stderr: stderr, WaitDelay: time.Second,
		// Suspended, it can start no child before it is in the job.
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW},
	}
	if extension := strings.ToLower(filepath.Ext(o.Path)); extension == ".cmd" || extension == ".bat" {
		system, err := windows.GetSystemDirectory()
		if err != nil {
			return nil, err
		}
		cmd.Path = filepath.Join(system, "cmd.exe")
		if cmd.SysProcAttr.CmdLine, err = batchCommandLine(o.Path, o.Args); err != nil {
			return nil, err
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	job, err := enterJob(uint32(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	stopped := make(chan struct{})
	t := newTree(func() { close(stopped) })
	go func() {
		t.err = cmd.Wait()
		t.status = exitStatus(cmd.ProcessState.ExitCode())
		close(t.exited)
	}()
	go func() {
		select {
		case <-t.exited:
		case <-stopped:
			closedWithin(t.exited, leaveGrace+termGrace)
		}
		_ = windows.TerminateJobObject(job, 1)
		_ = windows.CloseHandle(job)
		<-t.exited
		o.finish()
		close(t.gone)
	}()
	return t, nil
}

// enterJob puts a suspended process in a new job and lets it run.
func enterJob(pid uint32) (job windows.Handle, err error) {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, pid)
	if err != nil {
		return 0, err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if job, err = windows.CreateJobObject(nil, nil); err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err = errors.Join(err, windows.AssignProcessToJobObject(job, process)); err == nil {
		err = resume(pid)
	}
	if err != nil {
		_ = windows.CloseHandle(job)
	}
	return job, err
}

func resume(pid uint32) error {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(snapshot, &entry); err == nil; err = windows.Thread32Next(snapshot, &entry) {
		if entry.OwnerProcessID != pid {
			continue
		}
		thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, entry.ThreadID)
		if err != nil {
			return err
		}
		_, err = windows.ResumeThread(thread)
		return errors.Join(err, windows.CloseHandle(thread))
	}
	return err
}

// executable tries the extensions of PATHEXT. It passes over a bare name, since npm puts a shell script by that name
// beside each .cmd file.
func executable(path string, env map[string]string) (string, bool) {
	extensions := strings.Split(strings.ToLower(cmp.Or(env["PATHEXT"], ".com;.exe;.bat;.cmd")), ";")
	if slices.Contains(extensions, strings.ToLower(filepath.Ext(path))) {
		extensions = []string{""}
	}
	for _, extension := range extensions {
		if info, err := os.Stat(path + extension); err == nil && !info.IsDir() {
			return path + extension, true
		}
	}
	return "", false
}

func unreadBytes(syscall.RawConn) (count int, known bool) { return 0, false }

func resizePipe(*os.File, int) {}

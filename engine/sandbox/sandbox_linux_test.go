package sandbox

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "dial" {
		dialer := net.Dialer{}
		dialer.SetMultipathTCP(os.Args[2] == "mptcp")
		if _, err := dialer.Dial(strings.TrimPrefix(os.Args[2], "mp"), os.Args[3]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

// device is a folder that holds an agent's state, two grants and a file beside them.
type device struct {
	*testing.T
	root string
	spec Spec
	// abi, if set, is the newest version of Landlock to use.
	abi int
}

func newDevice(t *testing.T) *device {
	if !Support().Files && os.Getenv("CI") == "" {
		t.Skip("the sandbox is", Support())
	}
	d := &device{T: t, root: canonical(t.TempDir())[0]}
	for _, name := range []string{"state/key", "read/file", "write é/file", "beside", "owner/.gitconfig", "owner/private"} {
		d.write(name, "content of "+name)
	}
	d.spec = Spec{
		Read: []string{d.at("read")}, Write: []string{d.at("write é")}, Hidden: []string{d.at("state")},
		Home: d.at("state/home"), Temp: d.at("state/tmp"),
	}
	return d
}

func (d *device) at(name string) string { return filepath.Join(d.root, name) }

func (d *device) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *device) write(name, content string) {
	d.must(os.MkdirAll(filepath.Dir(d.at(name)), 0o700))
	d.must(os.WriteFile(d.at(name), []byte(content), 0o700))
}

func (d *device) launch(command string, args ...string) upstream.Launch {
	d.Helper()
	launch, err := Wrap(catalog.Launch{Command: command, Args: args, Cwd: d.root, Env: map[string]string{"GIVEN": "a value"}}, d.spec)
	d.must(err)
	launch.Done = sync.OnceFunc(launch.Done)
	d.Cleanup(launch.Done)
	if d.abi != 0 {
		var o order
		d.must(json.Unmarshal([]byte(launch.Env[shimVariable]), &o))
		o.ABI = min(o.ABI, d.abi)
		encoded, _ := json.Marshal(o)
		launch.Env[shimVariable] = string(encoded)
	}
	return launch
}

// onEachABI runs a test with all that this kernel's Landlock has, and as on Debian 12.
func onEachABI(t *testing.T, test func(*device)) {
	t.Parallel()
	for name, abi := range map[string]int{"newest": 0, "ABI 2": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t)
			d.abi = abi
			test(d)
		})
	}
}

func (d *device) wrap(command string, args ...string) *exec.Cmd {
	d.Helper()
	launch := d.launch(command, args...)
	cmd := exec.Command(launch.Command, launch.Args...)
	cmd.Dir, cmd.Env = launch.Cwd, os.Environ()
	for name, value := range launch.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (d *device) allowed(command string, args ...string) string {
	d.Helper()
	out, err := d.wrap(command, args...).CombinedOutput()
	if err != nil {
		d.Errorf("%s %q: %v: %s", command, args, err, out)
	}
	return string(out)
}

func (d *device) refused(command string, args ...string) {
	d.Helper()
	out, err := d.wrap(command, args...).CombinedOutput()
	if text := strings.ToLower(string(out)); err == nil || !strings.Contains(text, "denied") && !strings.Contains(text, "not permitted") {
		d.Errorf("%s %q was not refused: %v: %s", command, args, err, out)
	}
}

func TestAProcessTouchesOnlyWhatWasGranted(t *testing.T) {
	d := newDevice(t)
	d.must(os.Symlink(d.at("beside"), d.at("read/link")))
	d.allowed("sh", "-ec", `cat read/file; cd "write é"; echo x > file; mkdir sub; ln file sub/hard; touch $HOME/a $TMPDIR/b; echo > /dev/null`)
	for _, script := range []string{
		"cat beside", "cat read/link", "cat state/key", "ls state", "echo x > read/file", "rm read/file", "touch new", "mkdir read/sub",
	} {
		d.refused("sh", "-c", script)
	}
}

func TestAProcessHasItsVariablesAndNoCapabilities(t *testing.T) {
	d := newDevice(t)
	out := d.allowed("sh", "-c", `echo "$GIVEN|$FENTARIS_SANDBOX|$HOME"; cat /proc/self/status`)
	for _, want := range []string{"a value||" + d.spec.Home + "\n", "CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"} {
		if !strings.Contains(out, want) {
			t.Errorf("want %q in\n%s", want, out)
		}
	}
	d.refused("cat", fmt.Sprintf("/proc/%d/environ", os.Getpid()))
	if landlockABI() >= abiScopes {
		d.refused("sh", "-c", fmt.Sprint("kill -0 ", os.Getpid()))
	}
}

func TestNoNetworkClosesEveryKindOfSocket(t *testing.T) {
	d := newDevice(t)
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	d.must(err)
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	d.must(err)
	defer udp.Close()
	t.Chdir(d.root)
	local, err := net.Listen("unix", "service.sock")
	d.must(err)
	defer local.Close()

	addresses := map[string]string{"tcp": tcp.Addr().String(), "mptcp": tcp.Addr().String(), "udp": udp.LocalAddr().String()}
	for network, address := range addresses {
		d.allowed("fentaris", "dial", network, address)
	}
	if landlockABI() >= abiSockets {
		d.refused("fentaris", "dial", "unix", "service.sock")
	}
	d.spec.Declared.NoNetwork, addresses["unix"] = true, "service.sock"
	for network, address := range addresses {
		d.refused("fentaris", "dial", network, address)
	}
}

func TestAGrantNeverReachesTheStateFolder(t *testing.T) {
	d := newDevice(t)
	for _, spec := range []Spec{{Read: []string{d.root}}, {Write: []string{d.at("state/key")}}, {Declared: catalog.Sandbox{Read: []string{"/"}}}} {
		spec.Home, spec.Temp, spec.Hidden = d.spec.Home, d.spec.Temp, d.spec.Hidden
		if _, err := Wrap(catalog.Launch{Command: "sh"}, spec); !fault.Is(err, fault.Grant) || strings.Contains(err.Error(), d.root) {
			t.Errorf("%+v: %v", spec, err)
		}
	}
}

func TestStateInsideAProgramsFolderStaysHidden(t *testing.T) {
	d := newDevice(t)
	d.write("package.json", "{}")
	d.write("server.sh", `cat "$1"`)
	d.allowed("sh", "server.sh", "beside")
	d.refused("sh", "server.sh", "state/key")
}

func TestWhatLiesInAGrantCannotWidenIt(t *testing.T) {
	d := newDevice(t)
	d.write("package.json", "{}")
	d.write("owner/project/package.json", "{}")
	d.write("owner/project/index.sh", "#!/bin/sh\n")
	d.write("write é/server.sh", "#!"+d.at("owner/project/index.sh")+"\ncat \"$1\"\n")
	d.must(os.Symlink(d.at("owner/project/index.sh"), d.at("write é/link.sh")))
	d.allowed("sh", "write é/server.sh", "read/file")
	d.refused("sh", "write é/server.sh", "beside")
	d.refused("sh", "write é/server.sh", "owner/project/package.json")
	d.refused("sh", "-c", "cat owner/project/package.json", "write é/link.sh")
}

func TestAGrantSwappedForALinkIsRefused(t *testing.T) {
	d := newDevice(t)
	checkedBefore := d.wrap("cat", "read/private")
	d.must(os.RemoveAll(d.at("read")))
	d.must(os.Symlink(d.at("owner"), d.at("read")))
	if out, err := checkedBefore.CombinedOutput(); err == nil || !strings.Contains(string(out), "become a link") {
		t.Errorf("%v: %s", err, out)
	}
	if _, err := Wrap(catalog.Launch{Command: "sh"}, d.spec); !fault.Is(err, fault.Grant) {
		t.Error(err)
	}
}

func TestADeclaredFileAppearsInThePrivateHome(t *testing.T) {
	d := newDevice(t)
	t.Setenv("HOME", d.at("owner"))
	d.spec.Declared.Read = []string{"~/.gitconfig", "~/missing"}
	if out := d.allowed("sh", "-c", "cat ~/.gitconfig"); out != "content of owner/.gitconfig" {
		t.Errorf("read %q", out)
	}
	d.refused("sh", "-c", "echo x > ~/.gitconfig")
	d.refused("cat", "owner/private")
}

func TestADeclaredFileTakesThePlaceOfItsCopy(t *testing.T) {
	d := newDevice(t)
	t.Setenv("HOME", d.at("owner"))
	t.Setenv("NPM_CONFIG_USERCONFIG", d.at("owner/.npmrc"))
	const settings = "registry=https://mirror.example/\nsave-exact=true\n"
	d.write("owner/.npmrc", settings)
	if out := d.allowed("sh", "-c", "cat ~/.npmrc"); !strings.Contains(out, "Written by Fentaris") {
		t.Errorf("the copy reads %q", out)
	}
	d.spec.Declared.Read = []string{"~/.npmrc"}
	if out := d.allowed("sh", "-c", "cat ~/.npmrc"); out != settings {
		t.Errorf("the declared file reads %q", out)
	}
}

func TestAToolchainInTheOwnersHomeRunsWithoutItsCredentials(t *testing.T) {
	d := newDevice(t)
	t.Setenv("HOME", d.at("owner"))
	t.Setenv("PATH", d.at("owner/.tool/bin")+":"+d.at("owner/.local/bin")+":"+os.Getenv("PATH"))
	d.write("owner/.tool/bin/runtime", "#!/bin/sh\ncat \"$2\"\n")
	d.write("owner/.local/lib/node_modules/server/cli", "#!/usr/bin/env -S runtime\n")
	for _, name := range []string{".tool/lib/library", ".tool/credentials", ".local/lib/node_modules/dependency", ".local/share/keyring", ".local/bin/other", "package.json"} {
		d.write("owner/"+name, "")
	}
	d.must(os.Symlink("../lib/node_modules/server/cli", d.at("owner/.local/bin/server")))
	d.allowed("server", "owner/.tool/lib/library")
	d.allowed("server", "owner/.local/lib/node_modules/dependency")
	for _, name := range []string{".tool/credentials", ".local/share/keyring", "private"} {
		d.refused("server", "owner/"+name)
	}
}

func TestRealToolsWorkInside(t *testing.T) {
	for tool, args := range map[string][]string{
		"node":    {"-e", `require("child_process").execSync("true"); require("os").cpus(); require("os").userInfo()`},
		"npx":     {"--version"},
		"python3": {"-c", "import ssl, sqlite3, tempfile; tempfile.mkdtemp()"},
		"git":     {"init", "write é/repository"},
	} {
		t.Run(tool, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
				t.Skip(tool, "is not installed")
			}
			d := newDevice(t)
			d.spec.Declared.NoNetwork = true
			d.allowed(tool, args...)
		})
	}
}

func TestTheReportFollowsTheKernel(t *testing.T) {
	plain, offline := catalog.Sandbox{}, catalog.Sandbox{NoNetwork: true}
	if e := (kernel{0, true, true, true}).enforcement(); e.Covers(plain) || e.Check(offline) != nil || !strings.HasPrefix(e.String(), "not enforced: ") {
		t.Errorf("no Landlock: %+v", e)
	}
	if e := (kernel{9, false, true, true}).enforcement(); !e.Covers(plain) || e.Covers(offline) {
		t.Errorf("no seccomp: %+v", e)
	}
	for abi, gaps := range map[int]int{2: 3, 3: 2, 8: 2, 9: 1} {
		if e := (kernel{abi, true, true, true}).enforcement(); len(e.Gaps) != gaps || !strings.Contains(e.Gaps[0], "extended attributes") {
			t.Errorf("ABI %d: %q", abi, e.Gaps)
		}
	}
}

func TestWhatCannotBeEnforcedIsRefusedWithItsCause(t *testing.T) {
	hosts, memory, processes := catalog.Sandbox{NoHosts: true}, catalog.Sandbox{Memory: 1 << 30}, catalog.Sandbox{Processes: 1}
	for _, c := range []struct {
		kernel
		declared catalog.Sandbox
		want     string
	}{
		{kernel{0, true, true, true}, hosts, "sets hosts, which this machine cannot enforce: this kernel has no Landlock"},
		{kernel{0, true, true, true}, memory, "no Landlock"},
		{kernel{9, false, true, true}, hosts, "no seccomp"},
		{kernel{9, true, false, true}, hosts, "ptrace_scope"},
		{kernel{9, true, true, false}, memory, "sets memory"},
		{kernel{9, true, true, false}, processes, "CONFIG_PROC_CHILDREN"},
	} {
		if e := c.enforcement(); e.Covers(c.declared) || !strings.Contains(fmt.Sprint(e.Check(c.declared)), c.want) {
			t.Errorf("%+v: %v", c, e.Check(c.declared))
		}
	}
}

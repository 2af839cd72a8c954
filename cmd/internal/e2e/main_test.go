package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fentaris/fentaris-go/cmd/internal/cli"
	"github.com/fentaris/fentaris-go/cmd/internal/heapsampling"
)

// programs are put on PATH for every test. Each is this test binary under another name, so the race detector covers them.
var programs = map[string]func(){
	"fentaris": func() { os.Exit(cli.Main(os.Args[1:])) },
}

// program adds a program, such as a test's own MCP server, and returns its command. Use it at package level:
//
//	var slowServer = program("slow-server", func() { ... })
func program(name string, main func()) string {
	programs[name] = main
	return name
}

func TestMain(m *testing.M) {
	reportCrashes()
	testscript.Main(suite{m}, programs)
}

// suite runs in the test process alone, once the programs are on PATH.
type suite struct{ *testing.M }

func (s suite) Run() int {
	heapsampling.Resume() // For -memprofile.
	// These tests mostly wait, so even a small machine runs six at once. The -parallel flag still overrides it.
	err := flag.Set("test.parallel", strconv.Itoa(max(6, runtime.GOMAXPROCS(0))))
	flag.Parse()
	if err := errors.Join(err, selectLeftOver(), replaceServers()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return s.M.Run()
}

// replaceServers runs the tests' own MCP servers from the build of this package that FENTARIS_TEST_SERVERS names.
// They are not the product, and without the race detector they start several times faster.
func replaceServers() error {
	binary := os.Getenv("FENTARIS_TEST_SERVERS")
	for name := range programs {
		if binary == "" || !strings.HasSuffix(name, "-server") {
			continue
		}
		path, err := exec.LookPath(name)
		if err != nil {
			return err
		}
		if err := errors.Join(os.Remove(path), os.Link(binary, path)); err != nil {
			return err
		}
	}
	return nil
}

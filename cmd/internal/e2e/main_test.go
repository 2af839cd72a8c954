package e2e

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fentaris/fentaris-go/cmd/internal/cli"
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
	// These tests mostly wait, so even a small machine runs four at once. The -parallel flag still overrides it.
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	testscript.Main(m, programs)
}

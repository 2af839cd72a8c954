// Command bench measures a freshly built Fentaris over loopback, and prints Markdown tables. Run it from the checkout:
//
//	bench [relay|eras|http|first|token|accounts|list|idle|flood|scale|console|confine|guards] [flags]
//	bench search|redact --data PATH
//
// With no argument it runs all but those two. It also runs itself as the servers and as the baseline bridges.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
)

type measurement struct {
	name string
	run  func(ctx context.Context, binary string, args []string) error
}

var measurements = []measurement{
	{"relay", relay}, {"eras", eras}, {"http", overHTTP}, {"first", first}, {"token", token}, {"accounts", accounts}, {"list", list},
	{"idle", idle}, {"flood", flood}, {"scale", scale}, {"console", console}, {"confine", confine}, {"guards", guards},
}

// roles are the programs that a measurement starts.
var roles = map[string]func(args []string) error{
	"echo": serveEcho, "stateless-echo": serveStatelessEcho, "fetcher": serveFetcher, "hosted": serveHosted,
	"floor": serveFloor, "http-floor": serveHTTPFloor, "sdk-bridge": serveSDKBridge,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	chosen := measurements
	if len(args) > 0 {
		if role := roles[args[0]]; role != nil {
			return role(args[1:])
		}
		chosen = slices.DeleteFunc(append(slices.Clone(measurements), measurement{"search", search}, measurement{"redact", redaction}), func(m measurement) bool { return m.name != args[0] })
		if args = args[1:]; len(chosen) == 0 {
			return errors.New("use `bench [relay|eras|http|first|token|accounts|list|idle|flood|scale|console|confine|guards|search|redact]`")
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "fentaris-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary, err := buildGateway(ctx, dir)
	if err != nil {
		return err
	}
	for _, m := range chosen {
		if err := m.run(ctx, binary, args); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		fmt.Println()
	}
	return nil
}

func buildGateway(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "fentaris")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/fentaris/fentaris-go/cmd/fentaris").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the gateway: %w\n%s", err, output)
	}
	return binary, nil
}

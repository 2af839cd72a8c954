package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// unrulyServer starts slowly, prints noise on both streams, and has a child that leaves its session.
var unrulyServer = program("unruly-server", func() {
	fmt.Println("Welcome!")
	fmt.Fprintln(os.Stderr, strings.Repeat("noise ", 200_000))
	child := exec.CommandContext(context.Background(), "sleep", "600")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		panic(err)
	}
	time.Sleep(300 * time.Millisecond)
	server := mcp.NewServer(&mcp.Implementation{Name: "unruly", Version: "1"}, nil)
	for name, text := range map[string]func() string{
		"pids":  func() string { return fmt.Sprint(os.Getppid(), os.Getpid(), child.Process.Pid) },
		"env":   func() string { return strings.Join(os.Environ(), "\n") },
		"large": func() string { return "x" + strings.Repeat("😀", 5<<18) },
		"huge":  func() string { return strings.Repeat("x", 32<<20) },
		"die":   func() string { os.Exit(3); return "" },
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text()}}}, nil, nil
		})
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
})

func awaitEnded(t *testing.T, pids string) {
	t.Helper()
	if len(strings.Fields(pids)) != 3 {
		t.Fatalf("these are not the ids of a launcher, a server and a child: %q", pids)
	}
	for pid := range strings.FieldsSeq(pids) {
		eventually(t, "process "+pid+" has ended", func() bool {
			// An init that is slow to reap leaves the launcher of a killed parent as a zombie.
			stat, err := os.ReadFile("/proc/" + pid + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestServersAreCaredForAlikeOnBothSides(t *testing.T) {
	t.Parallel()
	inBothPlaces(t, stdioBlock(unrulyServer), func(t *testing.T, h host) {
		c, code, target := h.open(dial{}), "UPSTREAM_UNAVAILABLE", "cloud"
		if h.laptop != nil {
			code, target = "EDGE_WORKLOAD", "personal"
		}

		// A caller that gives up during the start, and ten that wait, all share one process.
		impatient, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, _ = c.CallTool(impatient, &mcp.CallToolParams{Name: "pids"})
		answers := make([]answer, 10)
		var calls sync.WaitGroup
		for i := range answers {
			calls.Go(func() { answers[i] = c.attempt("pids", "") })
		}
		calls.Wait()
		first := c.call("pids", "")
		for _, a := range answers {
			if a.text != first {
				t.Fatalf("one call reached %q and another %q (error %v)", first, a.text, a.err)
			}
		}

		if env := c.call("env", ""); strings.Contains(env, "NOT_FOR_SERVERS") || strings.Contains(env, "FENTARIS_") || !strings.Contains(env, "NO_PROXY=intranet.example") {
			t.Errorf("the server's environment is\n%s", env)
		}
		if text := c.call("large", ""); text != "x"+strings.Repeat("😀", 5<<18) {
			t.Errorf("a large result came damaged, in %d bytes", len(text))
		}
		if a := c.callFails(code, "huge", ""); !strings.Contains(a.text, "32 MiB") || c.call("pids", "") != first {
			t.Errorf("a result past the limit should fail alone: %s", a.text)
		}

		if a := c.callFails(code, "die", ""); !a.failure.Details.Indeterminate || !strings.Contains(a.text, "status 3") {
			t.Errorf("a death was reported as %s", a.text)
		}
		awaitEnded(t, first)

		restarted := c.call("pids", "")
		_ = c.Close()
		awaitEnded(t, restarted)

		c = h.open(dial{})
		replaced := c.call("pids", "")
		h.apply(hostConfig(target, stdioBlock(unrulyServer, "--changed")))
		awaitEnded(t, replaced)
		if h.laptop != nil {
			h.laptop.setup("server")
		}

		orphaned := h.open(dial{}).call("pids", "")
		h.runner().kill()
		awaitEnded(t, orphaned)
	}, "NOT_FOR_SERVERS=secret", "NO_PROXY=intranet.example")
}

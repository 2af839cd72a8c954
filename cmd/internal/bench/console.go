package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// consoleConfig has 20 MCPs in the cloud, and five on each device.
func consoleConfig() string {
	var hcl strings.Builder
	for i := range 20 {
		fmt.Fprintf(&hcl, "mcp \"cloud%d\" {\n  stdio {\n    command = %%[1]q\n    args    = [\"echo\"]\n  }\n}\n", i)
	}
	for i := range 5 {
		fmt.Fprintf(&hcl, "mcp \"local%d\" {\n  stdio { command = \"server\" }\n}\nplacement \"local%[1]d\" { target = \"devices\" }\n", i)
	}
	return hcl.String() + `
pool "all" {}
target "devices" { device = [user_default_device(), pool("all")] }
policy "everyone" {
  allow "*" {}
}
`
}

// console measures how long each page takes on a large gateway, and prints a Markdown table.
func console(ctx context.Context, binary string, args []string) error {
	flags := flag.NewFlagSet("console", flag.ContinueOnError)
	devices, entries := flags.Int("devices", 5000, "how many devices are online"), flags.Int("entries", 1_000_000, "how many entries the audit log has")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *devices < 1 || *devices > maxSimulated || *entries < 1 || *entries > 10_000_000 {
		return fmt.Errorf("-devices goes up to %d, and -entries up to ten million", maxSimulated)
	}
	return withRig(ctx, binary, consoleConfig(), func(r *rig) error {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		kill(r.gateway)
		if err := cmp.Or(fillAudit(ctx, filepath.Join(r.dir, ".gateway"), *entries), r.serve(ctx, "127.0.0.1:0")); err != nil {
			return err
		}
		var connected atomic.Int64
		err := r.enrol(ctx, *devices, func(i int) (adminapi.JoinToken, error) {
			if i%10 == 0 { // The rest are each someone's own.
				return adminapi.CreateJoinToken.Call(ctx, r.admin, adminapi.JoinTokenRequest{Pools: []string{"all"}})
			}
			return adminapi.CreateJoinToken.Call(ctx, r.admin, adminapi.JoinTokenRequest{Owner: fmt.Sprint("user", i)})
		}, func(a *simulatedAgent) { running.Go(func() { a.run(ctx, &connected) }) })
		if err == nil {
			err = r.awaitOnline(ctx, &connected, *devices)
		}
		if err != nil {
			return err
		}
		time.Sleep(5 * time.Second) // Their reports are saved meanwhile.
		return r.timePages(ctx)
	}, "--watch=false")
}

// fillAudit writes six days of calls by 4,000 people. One in a hundred fails.
func fillAudit(ctx context.Context, stateDir string, count int) error {
	log, err := sqlite.Open(ctx, stateDir, "default")
	if err != nil {
		return err
	}
	defer log.Close()
	const span = 6 * 24 * time.Hour
	batch, start := make([]store.AuditEntry, 0, 5000), time.Now().Add(-span)
	for i := 0; i < count && err == nil; i++ {
		batch = append(batch, store.AuditEntry{
			Time: start.Add(span / time.Duration(count) * time.Duration(i)), Action: store.ActionCall, User: fmt.Sprint("user", i%4000), Credential: "key:abcdefghijkl",
			MCP: fmt.Sprint("cloud", i%20), Kind: "tool", Name: "read_file", Decision: "allow", Rule: "everyone main.hcl:12", CatalogVersion: 1, Target: "cloud",
			Duration: time.Duration(1+i%97) * time.Millisecond, Outcome: []string{"ok", "error"}[i%101/100],
		})
		if len(batch) == cap(batch) || i == count-1 {
			err, batch = log.AppendAudit(ctx, batch), batch[:0]
		}
	}
	return err
}

func (r *rig) timePages(ctx context.Context) error {
	minute := func(ago time.Duration) string { return time.Now().Add(-ago).UTC().Format("2006-01-02T15:04") }
	fmt.Println("| Visitor | Page | First | Median | Slowest |\n| --- | --- | --- | --- | --- |")
	for _, visitor := range []struct {
		key   adminapi.KeyRequest
		pages []string
	}{
		{adminapi.KeyRequest{User: "admin", Role: "admin"}, []string{
			"/", "/servers", "/servers/local0", "/servers/cloud0?span=week", "/devices", "/devices?search=failed", "/device?name=builder-1", "/approvals", "/sessions",
			"/access", "/access?user=user1", "/history", "/audit", "/audit?user=user1", "/audit?user=nobody", "/audit?outcome=denied",
			"/audit?from=" + minute(143*time.Hour) + "&to=" + minute(142*time.Hour), "/audit?from=" + minute(143*time.Hour),
			"/audit?user=nobody&from=" + minute(143*time.Hour) + "&to=" + minute(time.Hour),
		}},
		{adminapi.KeyRequest{User: "user1"}, []string{"/", "/servers/local0", "/devices", "/audit"}},
	} {
		browser, err := r.signInToConsole(ctx, visitor.key)
		if err != nil {
			return err
		}
		for _, page := range visitor.pages {
			times := make([]time.Duration, 15)
			for i := range times {
				if times[i], err = timePage(browser, r.url+"/_fentaris/console"+page); err != nil {
					return fmt.Errorf("%s: %w", page, err)
				}
			}
			first := times[0].Milliseconds()
			fmt.Printf("| %s | `%s` | %d ms | %d ms | %d ms |\n", visitor.key.User, page, first, median(times).Milliseconds(), slices.Max(times).Milliseconds())
		}
	}
	return nil
}

func (r *rig) signInToConsole(ctx context.Context, request adminapi.KeyRequest) (*http.Client, error) {
	key, err := adminapi.CreateKey.Call(ctx, r.admin, request)
	if err != nil {
		return nil, err
	}
	jar, _ := cookiejar.New(nil) // With no options it cannot fail.
	browser := &http.Client{Jar: jar, Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	answer, err := browser.PostForm(r.url+"/_fentaris/console/sign-in", url.Values{"key": {key.Token}})
	if err != nil {
		return nil, err
	}
	return browser, answer.Body.Close()
}

func timePage(browser *http.Client, address string) (time.Duration, error) {
	began := time.Now()
	answer, err := browser.Get(address)
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	if _, err = io.Copy(io.Discard, answer.Body); answer.StatusCode != http.StatusOK {
		err = errors.New(answer.Status)
	}
	return time.Since(began), err
}

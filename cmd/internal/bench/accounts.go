package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

// Everyone connects to every server.
const people, serversEach = 500, 20

// accountsConfig takes the hosted server's address, the fixed token, and how many servers need an account.
const accountsConfig = `
mcp "fixed" {
  for_each = ["fixed", "fixed-too"]
  http {
    url     = %[1]q
    headers = { Authorization = "Bearer %[2]s" }
  }
}
mcp "own" {
  for_each = [for i in range(%[3]d) : "own${i}"]
  http {
    url = %[1]q
    oauth { client_id = "bench" }
  }
}
policy "everyone" {
  allow "*" { tools = ["echo*"] }
}
`

// accounts compares a call with a person's own token to one with a fixed header of the same size, and weighs 10,000
// accounts. It reads /proc, so it needs Linux.
func accounts(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("accounts", args)
	if err != nil {
		return err
	}
	outside := &rig{}
	defer func() { kill(outside.started...) }()
	hosted, err := outside.startBaseline(ctx, "hosted")
	if err != nil {
		return err
	}
	return withRig(ctx, binary, fmt.Sprintf(accountsConfig, hosted, randomText(accessTokenBytes), serversEach), func(r *rig) error {
		if err := r.connectAccount(newBrowser(r.url), r.key, "own0"); err != nil {
			return err
		}
		subjects := []subject{r.through("A fixed header", "fixed"), r.through("An account", "own0"), r.through("Another fixed header", "fixed-too")}
		if err := turns.compare(ctx, subjects, smallCalls); err != nil {
			return err
		}
		return r.weighAccounts(ctx)
	})
}

// connectAccount goes through the gateway's pages, and stands in for the provider's.
func (r *rig) connectAccount(browser *http.Client, key, mcp string) error {
	provider, err := r.press(browser, key, "/_fentaris/console/accounts/"+mcp, url.Values{})
	if err != nil {
		return err
	}
	asked := provider.Query()
	done, err := browser.Get(asked.Get("redirect_uri") + "?" + url.Values{"code": {"any"}, "state": {asked.Get("state")}}.Encode())
	if err != nil {
		return err
	}
	defer done.Body.Close()
	if done.StatusCode != http.StatusOK {
		return fmt.Errorf("connecting %s ended with %s", mcp, done.Status)
	}
	return nil
}

// weighAccounts starts the gateway anew before each weighing, so that the sign-ins' own garbage does not count.
func (r *rig) weighAccounts(ctx context.Context) error {
	keys := make([]string, people)
	for i := range keys {
		made, err := adminapi.CreateKey.Call(ctx, r.admin, adminapi.KeyRequest{User: fmt.Sprintf("person%d@example.com", i)})
		if keys[i] = made.Token; err != nil {
			return err
		}
	}
	without, err := r.weighWhileListing(ctx, keys, "own19__connect_account")
	if err != nil {
		return err
	}
	if err := forEach(keys, func(key string) (err error) {
		for i, browser := 0, newBrowser(r.url); i < serversEach && err == nil; i++ {
			err = r.connectAccount(browser, key, fmt.Sprint("own", i))
		}
		return err
	}); err != nil {
		return err
	}
	with, err := r.weighWhileListing(ctx, keys, "own19__echo19")
	if err != nil {
		return err
	}
	fmt.Printf("\n| The gateway's own memory | No accounts | %d accounts | Difference |\n| --- | --- | --- | --- |\n", people*serversEach)
	for i, when := range []string{"After its start", fmt.Sprintf("Once all %d people have listed their tools", people)} {
		fmt.Printf("| %s | %.1f MiB | %.1f MiB | %.1f MiB |\n", when, without[i].anonymous, with[i].anonymous, with[i].anonymous-without[i].anonymous)
	}
	return nil
}

// weighWhileListing returns a new gateway's footprint before and after everyone's list has a tool.
func (r *rig) weighWhileListing(ctx context.Context, keys []string, tool string) (weights [2]footprint, err error) {
	weigh := func() (footprint, error) {
		time.Sleep(3 * time.Second)
		return footprintOf(r.gateway.Process.Pid)
	}
	kill(r.gateway)
	if err := r.serve(ctx, strings.TrimPrefix(r.url, "http://")); err != nil {
		return weights, err
	}
	if weights[0], err = weigh(); err != nil {
		return weights, err
	}
	if err := forEach(keys, func(key string) error {
		s, err := openSession(ctx, subject{name: "the gateway", url: r.url + "/mcp", token: key})
		if err != nil {
			return err
		}
		defer s.client.CloseIdleConnections()
		return await(ctx, tool+" is listed", func() bool {
			return s.post(ctx, []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`), false) == nil && bytes.Contains(s.answer.Bytes(), []byte(tool))
		})
	}); err != nil {
		return weights, err
	}
	weights[1], err = weigh()
	return weights, err
}

func forEach(keys []string, do func(key string) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for _, key := range keys {
		group.Go(func() error { return do(key) })
	}
	return group.Wait()
}

package main

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	_ "modernc.org/sqlite" // It reads the gateway's database.
)

const unguardedConfig = `
mcp "echo" {
  stdio {
    command = %[1]q
    args    = ["echo", "6"]
  }
  %[3]s
}
policy "everyone" {
  allow "*" { tools = ["echo*"] }
}
`

// The first tool has no guard, and each of the others has one.
const guardedTools, guardRules = `
  tool "echo1" { labels = ["private"] }
  tool "echo2" { labels = ["outbound"] }
  tool "echo5" { labels = ["untrusted"] }`, `
policy "guards" {
  approve "*" {
    labels = ["outbound"]
    after  = ["private", "untrusted"]
  }
  redact "*" {
    tools    = ["echo3"]
    detect   = ["credentials", "card_numbers", "emails"]
    patterns = ["EMP-[0-9]{6}"]
  }
  deny "*" {
    tools = ["echo4"]
    when  = contains_credential(args)
  }
}
`

// guards compares calls under each data guard with those on a gateway that has none, whose build FENTARIS_BENCH_BASE may
// name. Each subject has a gateway of its own: one that serves more turns has a larger audit log, and a warmer heap.
func guards(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("guards", args)
	if err != nil {
		return err
	}
	config := func(tools string) string { return strings.Replace(unguardedConfig, "%[3]s", tools, 1) }
	base, guarded := cmp.Or(os.Getenv("FENTARIS_BENCH_BASE"), binary), config(guardedTools)+guardRules
	gateways := []struct{ name, binary, config, tool string }{
		{"No guards", base, config(""), "echo0"},
		{"Untouched", binary, guarded, "echo0"},
		{"A label that is held", binary, guarded, labelledTool},
		{"A dormant rule", binary, guarded, "echo2"},
		{"redact", binary, guarded, "echo3"},
		{"contains_credential", binary, guarded, "echo4"},
		{"No guards again", base, config(""), "echo0"},
	}
	var startRest func(subjects []subject) error
	startRest = func(subjects []subject) error {
		if len(subjects) == len(gateways) {
			return turns.compare(ctx, subjects, slices.Concat(smallCalls, largeCalls))
		}
		g := gateways[len(subjects)]
		return withRig(ctx, g.binary, g.config, func(r *rig) error {
			next := subject{name: g.name, url: r.url + "/mcp", token: r.key, tool: "echo__" + g.tool}
			if g.tool == labelledTool {
				if err := r.countLabelWrites(ctx, next); err != nil {
					return err
				}
			}
			return startRest(append(subjects, next))
		})
	}
	return startRest(nil)
}

const labelledTool = "echo1"

// countLabelWrites counts the commits to the database's records while a session sees a label again and again.
func (r *rig) countLabelWrites(ctx context.Context, labelled subject) error {
	db, err := sql.Open("sqlite", "file:"+filepath.Join(r.dir, ".gateway", "fentaris.db")+"?mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := openSession(ctx, labelled)
	if err != nil {
		return err
	}
	var revisions [2]int
	var calls []time.Duration
	for i, length := range []time.Duration{time.Second, 3 * time.Second} {
		if calls, err = s.echo(ctx, 64, time.Now().Add(length)); err != nil {
			return err
		}
		if err := db.QueryRowContext(ctx, "SELECT max(revision) FROM fentaris_records").Scan(&revisions[i]); err != nil {
			return err
		}
	}
	fmt.Printf("%d calls with a label that was held made %d writes to the records.\n\n", len(calls), revisions[1]-revisions[0])
	return nil
}

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	floodCalls = 40
	floodBytes = 30 << 20
	// givenBack is how near to its size before the flood a process must come, in MiB.
	givenBack = 32
)

const floodConfig = nearAndFar + `
policy "everyone" {
  allow "*" {}
}
`

// floodCase is who sends the large calls, and where.
type floodCase struct {
	title, mcp string
	users      int
	// answersOnly makes the requests small.
	answersOnly bool
}

// flood measures what many large calls at once cost, and what they cost another user. It reads /proc, so it needs Linux.
func flood(ctx context.Context, binary string, _ []string) error {
	fmt.Printf("| %d calls of %d MiB at once | Answered, refused | Gateway's peak | Agent's peak | Another user's calls: median, worst | Memory back after |\n", floodCalls, floodBytes>>20)
	fmt.Println("| --- | --- | --- | --- | --- | --- |")
	for _, c := range []floodCase{
		{"Each way, cloud", "near", 1, false}, {"Answers only, cloud", "near", 1, true},
		{"Each way, device", "far", 1, false}, {"Answers only, device", "far", 1, true},
		{"Each way, cloud, from 8 users", "near", 8, false},
	} {
		if err := withRig(ctx, binary, floodConfig, func(r *rig) error { return c.measure(ctx, r) }); err != nil {
			return fmt.Errorf("%s: %w", c.title, err)
		}
	}
	return nil
}

func (c floodCase) measure(ctx context.Context, r *rig) error {
	if err := r.startDevice(ctx, "far", "max_workloads = 64"); err != nil {
		return err
	}
	var sessions []*session // One for each call, so that each has a server of its own.
	for i := range floodCalls {
		s, err := r.warmSession(ctx, "alice"+strings.Repeat("s", i%c.users), c.mcp)
		if err != nil {
			return err
		}
		sessions = append(sessions, s)
	}
	bystander, err := r.warmSession(ctx, "bob", "near")
	if err != nil {
		return err
	}
	before, err := r.footprints()
	if err != nil {
		return err
	}

	var answered int
	sent := make(chan error, 1)
	go func() {
		var err error
		answered, err = c.send(ctx, sessions)
		sent <- err
	}()
	var small []time.Duration
	for ; len(sent) == 0; time.Sleep(10 * time.Millisecond) {
		times, err := bystander.echo(ctx, 64, time.Now())
		if small = append(small, times...); err != nil {
			return err
		}
	}
	if err := <-sent; err != nil {
		return err
	}

	ended, after := time.Now(), before
	if err := await(ctx, "the memory is given back", func() bool {
		if after, err = r.footprints(); err != nil {
			return false
		}
		return after[0].resident < before[0].resident+givenBack && after[1].resident < before[1].resident+givenBack
	}); err != nil {
		return err
	}
	fmt.Printf("| %s | %d, %d | %.0f MiB | %.0f MiB | %s, %s | %s |\n", c.title, answered, floodCalls-answered, after[0].peak, after[1].peak,
		median(small).Round(100*time.Microsecond), slices.Max(small).Round(time.Millisecond), time.Since(ended).Round(time.Second))
	return nil
}

// warmSession returns a session whose server is running.
func (r *rig) warmSession(ctx context.Context, user, mcp string) (*session, error) {
	key, err := r.run(ctx, "key", "create", user)
	if err != nil {
		return nil, err
	}
	s, err := openSession(ctx, subject{name: user + "'s session", url: r.url + "/mcp", token: key, tool: mcp + "__echo0"})
	if err == nil {
		_, err = s.echo(ctx, 64, time.Now())
	}
	return s, err
}

// send makes all the calls at once. Each must be answered whole, or refused with the name of a limit.
func (c floodCase) send(ctx context.Context, sessions []*session) (int, error) {
	text := strconv.Itoa(floodBytes)
	if !c.answersOnly {
		text = `"` + strings.Repeat("x", floodBytes) + `"`
	}
	request := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + sessions[0].tool + `","arguments":{"text":` + text + `}}}`)
	var answered atomic.Int64
	var calls errgroup.Group
	for _, s := range sessions {
		calls.Go(func() error {
			switch err := s.post(ctx, request, false); {
			case err == nil && s.answer.Len() > floodBytes:
				answered.Add(1)
			case !bytes.Contains(s.answer.Bytes(), []byte("reached the limit of")):
				return fmt.Errorf("a call got %.300s: %w", &s.answer, cmp.Or(err, errors.New("it is neither an answer nor a refusal")))
			}
			return nil
		})
	}
	err := calls.Wait()
	return int(answered.Load()), err
}

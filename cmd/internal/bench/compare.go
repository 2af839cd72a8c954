package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const parallelSessions = 16

// workload is one row of the table. Its figure is a median latency in microseconds, or calls a second.
type workload struct {
	name, unit     string
	sessions, size int
	call           func(s *session, ctx context.Context, size int, until time.Time) ([]time.Duration, error)
}

var (
	smallCalls = []workload{{"1 session, 64 B, median latency", "µs", 1, 64, (*session).echo}, {"16 sessions, 64 B, throughput", "calls/s", parallelSessions, 64, (*session).echo}}
	largeCalls = []workload{{"1 MiB of text each way, median latency", "µs", 1, 1 << 20, (*session).echo}}
	rowCalls   = []workload{{"30 KiB of rows, median latency", "µs", 1, 30 << 10, (*session).query}, {"1 MiB of rows, median latency", "µs", 1, 1 << 20, (*session).query}}
	allCalls   = slices.Concat(smallCalls, largeCalls, rowCalls)
)

// turns is how often, and for how long, each subject is measured.
type turns struct {
	rounds int
	length time.Duration
	// work and subject are texts that their names must hold, for a profile of one case.
	work, subject string
}

func parseTurns(measurement string, args []string) (t turns, _ error) {
	flags := flag.NewFlagSet(measurement, flag.ContinueOnError)
	flags.IntVar(&t.rounds, "rounds", 15, "how many times each subject takes its turn")
	flags.DurationVar(&t.length, "turn", 600*time.Millisecond, "how long a turn lasts")
	flags.StringVar(&t.work, "work", "", "measure only the work whose name holds this text")
	flags.StringVar(&t.subject, "subject", "", "measure only the subjects whose names hold this text, each against the first of them")
	err := flags.Parse(args)
	return t, err
}

// compare prints a table of the subjects, each against the first.
func (t turns) compare(ctx context.Context, subjects []subject, workloads []workload) error {
	subjects = slices.DeleteFunc(slices.Clone(subjects), func(s subject) bool { return !strings.Contains(s.name, t.subject) })
	if len(subjects) == 0 {
		return nil
	}
	sessions, heading := make([][]*session, len(subjects)), "| Work |"
	for i, to := range subjects {
		heading += " " + to.name + " |"
		for range parallelSessions {
			s, err := openSession(ctx, to)
			if err == nil {
				_, err = s.echo(ctx, 64, time.Now().Add(20*time.Millisecond))
			}
			if err != nil {
				return err
			}
			sessions[i] = append(sessions[i], s)
		}
	}
	fmt.Printf("%s\n| --- |%s\n", heading, strings.Repeat(" --- |", len(subjects)))
	for _, work := range workloads {
		if !strings.Contains(work.name, t.work) {
			continue
		}
		if err := work.compare(ctx, sessions, max(t.rounds, 1), t.length); err != nil {
			return err
		}
	}
	return nil
}

// compare prints one row. Subjects take turns, and each ratio is the median of those within a round, so that a noisy
// moment counts against all alike.
func (w workload) compare(ctx context.Context, sessions [][]*session, rounds int, turn time.Duration) error {
	figures, ratios := make([][]float64, len(sessions)), make([][]float64, len(sessions))
	for round := range rounds {
		for i := range sessions {
			figure, err := w.measure(ctx, sessions[i][:w.sessions], turn)
			if err != nil {
				return err
			}
			figures[i] = append(figures[i], figure)
			ratios[i] = append(ratios[i], figure/figures[0][round])
			time.Sleep(turn / 2) // The last audit batch is written before another subject's turn.
		}
	}
	fmt.Printf("| %s | %.0f %s |", w.name, median(figures[0]), w.unit)
	for i := 1; i < len(sessions); i++ {
		fmt.Printf(" %.0f (%.2f×) |", median(figures[i]), median(ratios[i]))
	}
	fmt.Println()
	return nil
}

func (w workload) measure(ctx context.Context, sessions []*session, turn time.Duration) (float64, error) {
	began := time.Now()
	if len(sessions) == 1 {
		times, err := w.call(sessions[0], ctx, w.size, began.Add(turn))
		if err != nil {
			return 0, err
		}
		return median(times).Seconds() * 1e6, nil
	}
	var calls atomic.Int64
	var callers errgroup.Group
	for _, s := range sessions {
		callers.Go(func() error {
			times, err := w.call(s, ctx, w.size, began.Add(turn))
			calls.Add(int64(len(times)))
			return err
		})
	}
	err := callers.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds(), err
}

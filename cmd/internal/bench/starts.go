package main

import (
	"context"
	"fmt"
	"time"
)

// compareStarts times new sessions, from their first request to the answer of their first call, which needs a server started.
func compareStarts(ctx context.Context, subjects []subject, count int) error {
	times := make([][]time.Duration, len(subjects))
	for range count {
		for i, to := range subjects {
			began := time.Now()
			s, err := openSession(ctx, to)
			if err == nil {
				_, err = s.echo(ctx, 64, time.Now())
			}
			if err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(began))
			if err := s.end(ctx); err != nil {
				return err
			}
			time.Sleep(50 * time.Millisecond) // Its processes end meanwhile.
		}
	}
	fmt.Print("| A new session | Until its first answer | More than the first |\n| --- | --- | --- |\n")
	for i, to := range subjects {
		fmt.Printf("| %s | %.1f ms | %.1f ms |\n", to.name, median(times[i]).Seconds()*1000, (median(times[i])-median(times[0])).Seconds()*1000)
	}
	fmt.Println()
	return nil
}

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"
)

// confineConfig has the same servers as they were released, confined, and with all that a sandbox block can set.
const confineConfig = `
mcp "free" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
}
mcp "confined" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
  sandbox { cloud = true }
}
mcp "strict" {
  stdio {
    command = %[1]q
    args    = ["fetcher"]
  }
  sandbox {
    cloud     = true
    hosts     = [%[2]q, %[3]q]
    memory    = "512MiB"
    processes = 64
  }
}
policy "all" {
  allow "*" {}
}
`

const starts = 101

// confine measures what the sandbox adds to a start, to a call and to a download.
func confine(ctx context.Context, binary string, args []string) error {
	turns, err := parseTurns("confine", args)
	if err != nil {
		return err
	}
	plain, secure := startSources()
	defer plain.Close()
	defer secure.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	config := fmt.Sprintf(confineConfig, self, plain.Listener.Addr(), secure.Listener.Addr())
	return withRig(ctx, binary, config, func(r *rig) error {
		subjects := []subject{
			{"Unconfined", r.url + "/mcp", r.key, "free__echo0"},
			{"Confined", r.url + "/mcp", r.key, "confined__echo0"},
			{"With hosts and limits", r.url + "/mcp", r.key, "strict__echo0"},
		}
		if err := compareStarts(ctx, subjects); err != nil {
			return err
		}
		if err := compareDownloads(ctx, subjects[0], subjects[2], turns.rounds, plain.URL, secure.URL); err != nil {
			return err
		}
		return turns.compare(ctx, subjects, smallCalls)
	})
}

// compareStarts times the first call of a session, which starts its server.
func compareStarts(ctx context.Context, subjects []subject) error {
	times := make([][]time.Duration, len(subjects))
	for range starts {
		for i, to := range subjects {
			s, err := openSession(ctx, to)
			if err != nil {
				return err
			}
			first, err := s.echo(ctx, 64, time.Now())
			if err != nil {
				return err
			}
			times[i] = append(times[i], first[0])
			if err := s.end(ctx); err != nil {
				return err
			}
			time.Sleep(50 * time.Millisecond) // Its processes end meanwhile.
		}
	}
	fmt.Print("| Server | A start and its first call | Added |\n| --- | --- | --- |\n")
	for i, to := range subjects {
		fmt.Printf("| %s | %.1f ms | %.1f ms |\n", to.name, median(times[i]).Seconds()*1000, (median(times[i])-median(times[0])).Seconds()*1000)
	}
	fmt.Println()
	return nil
}

func (s *session) end(ctx context.Context) error {
	defer s.client.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, s.url, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + s.token}, "Mcp-Session-Id": {s.id}}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

const downloadBytes, downloadChunk = 100 << 20, 256 << 10

func startSources() (plain, secure *httptest.Server) {
	chunk := make([]byte, downloadChunk)
	source := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(downloadBytes))
		for range downloadBytes / downloadChunk {
			_, _ = w.Write(chunk) // The client counts what it gets.
		}
	})
	return httptest.NewServer(source), httptest.NewTLSServer(source)
}

// serveFetcher is the echo server, but it downloads the argument "url" of a call that has one.
func serveFetcher([]string) error {
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	// Left to itself it would reach loopback directly, and the filter would carry nothing.
	if os.Getenv("NODE_USE_ENV_PROXY") != "" {
		transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTPS_PROXY")) }
	}
	buffer := make([]byte, downloadChunk)
	return echoServer{tools: echoTools(1), text: func(arguments []byte) []byte {
		address := mcpwire.GetString(arguments, "url")
		if address == "" {
			return textFor(arguments)
		}
		response, err := (&http.Client{Transport: transport}).Get(address)
		if err != nil {
			return mcpwire.Quote(err.Error())
		}
		defer response.Body.Close()
		size, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, buffer)
		return mcpwire.Quote(fmt.Sprint(size, " bytes"))
	}}.serveStdio()
}

// compareDownloads has two servers take turns at each address.
func compareDownloads(ctx context.Context, direct, filtered subject, rounds int, addresses ...string) error {
	fmt.Print("| 100 MiB | Directly | Through the filter | Share of the speed |\n| --- | --- | --- | --- |\n")
	for _, address := range addresses {
		var speeds [2][]float64
		var shares []float64
		for round := range rounds {
			for i, to := range []subject{direct, filtered} {
				took, err := download(ctx, to, address)
				if err != nil {
					return err
				}
				speeds[i] = append(speeds[i], downloadBytes>>20/took.Seconds())
			}
			shares = append(shares, speeds[1][round]/speeds[0][round])
		}
		scheme, _ := url.Parse(address)
		fmt.Printf("| %s | %.0f MiB/s | %.0f MiB/s | %.2f |\n", scheme.Scheme, median(speeds[0]), median(speeds[1]), median(shares))
	}
	fmt.Println()
	return nil
}

// download times one call to a server that is running already.
func download(ctx context.Context, to subject, address string) (time.Duration, error) {
	s, err := openSession(ctx, to)
	if err == nil {
		_, err = s.echo(ctx, 64, time.Now().Add(100*time.Millisecond))
	}
	if err != nil {
		return 0, err
	}
	request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"url":%q}}}`, to.tool, address)
	times, err := s.repeat(ctx, request, fmt.Append(nil, downloadBytes, " bytes"), time.Now())
	if err != nil {
		return 0, err
	}
	return times[0], s.end(ctx)
}

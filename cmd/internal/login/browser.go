package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// OpenBrowser tries to show a web address. If it cannot, the person still has the printed one.
func OpenBrowser(url string) {
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		return
	}
	opener := []string{"xdg-open"}
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		opener = []string{browser}
	case runtime.GOOS == "darwin":
		opener = []string{"open"}
	case runtime.GOOS == "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	go func() { _ = exec.CommandContext(context.Background(), opener[0], append(opener[1:], url)...).Run() }()
}

// awaitAnswer serves the address that the browser returns to, until it has.
func awaitAnswer(ctx context.Context, listener net.Listener, state string) (url.Values, error) {
	returned := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestLimit, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("state") != state {
			http.Error(w, "This is not the sign-in that Fentaris is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "You can close this tab and return to the terminal.")
		select {
		case returned <- query:
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends when the server is shut down.
	defer func() {
		finish, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(finish) // Only so that the browser gets its page.
	}()
	select {
	case query := <-returned:
		return query, nil
	case <-ctx.Done():
		return nil, errors.New("the browser did not return: run `fentaris login` again")
	}
}

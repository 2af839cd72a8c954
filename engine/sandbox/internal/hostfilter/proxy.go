package hostfilter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

const idleWait = 2 * time.Minute

// serveProxy speaks as an HTTP proxy on one connection, until that is closed. With a fixed host the server takes the
// connection for one to that host, and every request goes there.
func (f *Filter) serveProxy(ctx context.Context, conn net.Conn, fixed *target) {
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server := &http.Server{
		ReadHeaderTimeout: idleWait, IdleTimeout: idleWait, MaxHeaderBytes: maxHeaderBytes, ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch {
			case request.Method == http.MethodConnect && fixed == nil:
				f.connect(ctx, w, request)
			case !canBePassedOn(request), fixed == nil && request.URL.Scheme != "http" && request.URL.Scheme != "https":
				http.Error(w, "fentaris sandbox: this is a proxy for http and https addresses.", http.StatusBadRequest)
			case fixed != nil:
				request.URL.Scheme = "http"
				f.forward(w, request, *fixed)
			default:
				f.forward(w, request, targetOfURL(request.URL))
			}
		}),
	}
	_ = server.Serve(listenTo(conn)) // It ends with the connection.
}

// canBePassedOn leaves out what names no plain path, since a company's proxy could read another host in it, and TRACE,
// which that would answer with its own password.
func canBePassedOn(request *http.Request) bool {
	plain := request.URL.Opaque == "" && (request.URL.Path == "" || request.URL.Path[0] == '/')
	return plain && !strings.EqualFold(request.Method, http.MethodConnect) && !strings.EqualFold(request.Method, http.MethodTrace)
}

func (f *Filter) connect(ctx context.Context, w http.ResponseWriter, request *http.Request) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	to := parseTarget(request.URL.Hostname(), request.URL.Port())
	f.tunnel(ctx, withEarlyBytes(conn, buffered.Reader), to, func(failed *failure) {
		if failed == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // A server that has gone shows in the next read.
			return
		}
		fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n",
			failed.status, http.StatusText(failed.status), len(failed.text)+1, failed.text)
	})
}

func (f *Filter) forward(w http.ResponseWriter, request *http.Request, to target) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always can.
	var far net.Conn
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { far = got.Conn }}
	proxy := httputil.ReverseProxy{
		BufferPool: &largeBuffers, FlushInterval: -1, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Rewrite: func(r *httputil.ProxyRequest) {
			// What goes out names the host that was judged, and is otherwise the server's own.
			asked := r.In.URL
			host := strings.TrimSuffix(to.address(), ":"+defaultPort(asked.Scheme))
			r.Out.Host = host
			r.Out.URL = &url.URL{Scheme: asked.Scheme, Host: host, Path: asked.Path, RawPath: asked.RawPath, RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := r.In.Header[name]; ok {
					r.Out.Header[name] = values
				}
			}
		},
		Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
			response, err := f.exit.send(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)), to)
			if failed := f.report(to, err); failed != nil {
				return nil, failed
			}
			return response, nil
		}),
		ModifyResponse: func(response *http.Response) error {
			if !isLargeDownload(response, far) {
				return nil
			}
			download(w, response, far)
			return http.ErrHijacked
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if failed, ok := errors.AsType[*failure](err); ok {
				http.Error(w, failed.text, failed.status)
			} else if !errors.Is(err, http.ErrHijacked) {
				http.Error(w, "fentaris sandbox: the request cannot be passed on.", http.StatusBadGateway)
			}
		},
	}
	proxy.ServeHTTP(w, request)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (send roundTripper) RoundTrip(request *http.Request) (*http.Response, error) {
	return send(request)
}

// oneConnection is a listener that gives out one connection, and fails once that has been closed.
type oneConnection struct {
	net.Conn
	waiting chan net.Conn
	closing sync.Once
}

func listenTo(conn net.Conn) net.Listener {
	l := &oneConnection{Conn: conn, waiting: make(chan net.Conn, 1)}
	l.waiting <- l
	return l
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if conn, ok := <-l.waiting; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *oneConnection) Addr() net.Addr    { return l.LocalAddr() }
func (l *oneConnection) CloseWrite() error { return closeWrite(l.Conn) }

func (l *oneConnection) Close() error {
	l.closing.Do(func() { close(l.waiting) })
	return l.Conn.Close()
}

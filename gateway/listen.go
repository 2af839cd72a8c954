package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/rawio"
	"github.com/fentaris/fentaris-go/gateway/internal/operator"
	"github.com/fentaris/fentaris-go/gateway/internal/peer"
)

const (
	headerTimeout = 10 * time.Second
	// idleTimeout is longer than that of common load balancers, so that they close first.
	idleTimeout    = 11 * time.Minute
	maxHeaderBytes = 128 << 10
)

// listen binds the public address and publishes the operator channel.
func (g *Gateway) listen(ctx context.Context) error {
	cat := g.parts.Catalog.Current().Catalog
	if err := g.checkExposure(cat); err != nil {
		return err
	}
	address := g.address(cat)
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	g.undo(func() { _ = listener.Close() }) // Serving has usually closed it.
	g.bound.Store(&address)
	listener = rawio.Listener(listener)
	g.listener, g.boundOrigin = listener, "http://"+listener.Addr().String()

	if cat.Gateway.TLS != (catalog.TLS{}) && g.options.DevelopAs == "" {
		served := &certificate{observer: g.parts.Observer, files: func() catalog.TLS { return cmp.Or(g.parts.Catalog.Current().Catalog.Gateway.TLS, cat.Gateway.TLS) }}
		if _, err := served.get(nil); err != nil {
			return err
		}
		g.listener = tls.NewListener(listener, &tls.Config{GetCertificate: served.get, NextProtos: []string{"h2", "http/1.1"}})
		g.boundOrigin = "https://" + listener.Addr().String()
	}

	if g.operator, err = operator.Listen(ctx, g.options.StateDir); err != nil {
		return err
	}
	g.undo(func() { _ = g.operator.Close() }) // Serving has usually closed it.
	if err := g.operator.Unpublished; err != nil {
		g.parts.Observer.Warn("operator.unreachable", slog.Any("error", err), slog.String("advice", "the disk is full: use FENTARIS_URL and a key, or free some and restart"))
	}
	return nil
}

func (g *Gateway) address(cat *catalog.Catalog) string {
	if g.options.DevelopAs != "" {
		return cmp.Or(g.options.Listen, catalog.New().Gateway.Listen)
	}
	return cmp.Or(g.options.Listen, cat.Gateway.Listen)
}

// checkExposure refuses a catalog that is unsafe at the address which this gateway has, or is about to have.
func (g *Gateway) checkExposure(cat *catalog.Catalog) error {
	address := g.address(cat)
	if bound := g.bound.Load(); bound != nil {
		address = *bound
	}
	host, _, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return fmt.Errorf("%q is no address to listen on: write one such as 127.0.0.1:4000", address)
	case peer.IsLoopback(host):
		return nil
	case g.options.DevelopAs != "" || cat.Gateway.AnonymousUser != "":
		return fmt.Errorf("%s would let other machines in with no credential: listen on 127.0.0.1, or use `serve` with no anonymous_user", address)
	case cat.Gateway.PublicOrigin == "":
		return fmt.Errorf("%s is not loopback, so the gateway block needs a public_origin such as \"https://mcp.example\"", address)
	}
	return nil
}

func (g *Gateway) httpServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(g.parts.Observer.Log.Handler(), slog.LevelInfo),
	}
}

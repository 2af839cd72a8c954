package gateway

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
)

// rereadCertificateAfter is the longest that a renewed certificate goes unnoticed by a handshake.
const rereadCertificateAfter = 2 * time.Second

// certificate serves the key pair that the catalog names, and picks up renewed files.
type certificate struct {
	files    func() catalog.TLS
	observer *observe.Observer

	mu      sync.Mutex
	pair    *tls.Certificate
	readAt  time.Time
	failing bool
}

// get keeps serving the last good pair while the files do not load: a renewal writes one file before the other.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < rereadCertificateAfter {
		return c.pair, nil
	}
	files := c.files()
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	switch {
	case err == nil:
		c.pair = &pair
	case c.pair == nil:
		return nil, fmt.Errorf("load the certificate of the gateway's tls block: %w", err)
	case !c.failing:
		c.observer.Warn("tls.renewal_failed", slog.Any("error", err))
	}
	c.readAt, c.failing = time.Now(), err != nil
	return c.pair, nil
}

// checkCertificate keeps a new tls block whose files do not load out of the store, from which no gateway could then start.
func (g *Gateway) checkCertificate(serving, next *catalog.Catalog) error {
	files := next.Gateway.TLS
	if files == serving.Gateway.TLS || files == (catalog.TLS{}) || g.options.DevelopAs != "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile); err != nil {
		return fmt.Errorf("load the certificate of the gateway's tls block: %w. Put its files on the gateway's machine first, or correct their paths", err)
	}
	return nil
}

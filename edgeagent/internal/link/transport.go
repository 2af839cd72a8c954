package link

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/engine/rawio"
)

// Transport returns what makes every outbound connection, so that all of them honour the proxy variables and trust
// the same authorities: the system's, and those in the PEM text, which may be empty.
func Transport(authorities []byte) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         rawio.Dialer((&net.Dialer{Timeout: 20 * time.Second}).DialContext),
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 20 * time.Second,
		MaxIdleConnsPerHost: 16,
		IdleConnTimeout:     time.Minute,
	}
	if len(authorities) == 0 {
		return transport, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(bytes.TrimPrefix(authorities, []byte("\uFEFF"))) {
		return nil, errors.New("the CA file holds no certificate: it must be PEM text, with a line -----BEGIN CERTIFICATE-----")
	}
	transport.TLSClientConfig.RootCAs = pool
	return transport, nil
}

package hostfilter

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	socks "golang.org/x/net/proxy"
)

// dialThrough has the company's proxy open a connection. No error holds the proxy's password.
func dialThrough(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	var dialer socks.ContextDialer = &net.Dialer{}
	port := "80"
	switch proxy.Scheme {
	case "http":
	case "https":
		dialer, port = &tls.Dialer{}, "443"
	default:
		return dialSOCKS(ctx, proxy, address)
	}
	conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("the proxy that Fentaris is given does not answer (%s)", cause(err))
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	early, err := askForTunnel(conn, proxy.User, address)
	if kept := keep(); err != nil || !kept {
		_ = conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return withEarlyBytes(conn, early), nil
}

func dialSOCKS(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	var plain keepingDialer
	through, err := socks.FromURL(proxy, &plain)
	if err != nil {
		return nil, errors.New("the proxy that Fentaris is given is none of http, https and socks5")
	}
	if _, err := through.(socks.ContextDialer).DialContext(ctx, "tcp", address); err != nil {
		return nil, err
	}
	return plain.conn, nil
}

// keepingDialer keeps its connection, since the one that SOCKS returns cannot be half closed.
type keepingDialer struct {
	net.Dialer
	conn net.Conn
}

func (d *keepingDialer) DialContext(ctx context.Context, network, address string) (_ net.Conn, err error) {
	d.conn, err = d.Dialer.DialContext(ctx, network, address)
	return d.conn, err
}

func askForTunnel(conn net.Conn, user *url.Userinfo, address string) (*bufio.Reader, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // What follows the header is the tunnel.
	if err != nil {
		return nil, errors.New("the proxy that Fentaris is given did not answer in HTTP")
	}
	if response.StatusCode/100 != 2 {
		return nil, proxyAnswered(response)
	}
	return reader, nil
}

func proxyAnswered(response *http.Response) error {
	return fmt.Errorf("the proxy that Fentaris is given answered %d", response.StatusCode)
}

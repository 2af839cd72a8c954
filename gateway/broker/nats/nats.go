// Package nats is the broker of managed mode. It uses core NATS, and needs no JetStream.
package nats

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fentaris/fentaris-go/gateway/broker"
)

const timeout = 5 * time.Second

var errDisconnected = errors.New("not connected to NATS")

type connection struct {
	conn   *nats.Conn
	prefix string
	// These are copies. The library answers under a lock that it holds for the whole of an attempt to reconnect.
	connected  atomic.Bool
	maxMessage atomic.Int64
}

// Open connects a tenant to NATS, and from then on reconnects for ever. The address is a nats:// or tls:// URL, or
// several with commas between them. Its query may name the files ca, cert, key and creds.
func Open(address, tenant string) (broker.Broker, error) {
	servers, options, err := parse(address)
	if err != nil {
		return nil, err
	}
	c := &connection{prefix: "fentaris." + token(tenant) + "."}
	c.connected.Store(true) // From here on only the handlers, which run in order, and Close change it.
	c.conn, err = nats.Connect(servers, append(options,
		nats.DisconnectErrHandler(func(*nats.Conn, error) { c.connected.Store(false) }),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			c.maxMessage.Store(conn.MaxPayload())
			c.connected.Store(conn.IsConnected())
		}),
		nats.Name("fentaris"), nats.Timeout(timeout), nats.FlusherTimeout(timeout), nats.ReconnectOnFlusherError(),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(100*time.Millisecond),
		nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// A call that was reported as failed must not be delivered after a reconnection.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(5),
		// The default handler prints to standard error. Users of the broker notice what is lost.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	c.maxMessage.Store(c.conn.MaxPayload())
	return c, nil
}

// parse takes the files out of the address. Its errors never quote the address, which may hold a password.
func parse(address string) (servers string, options []nats.Option, err error) {
	servers, rawQuery, _ := strings.Cut(address, "?")
	for server := range strings.SplitSeq(servers, ",") {
		if u, err := url.Parse(strings.TrimSpace(server)); err != nil || u.Host == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			return "", nil, errors.New("the broker's address is not a URL such as nats://host:4222 or tls://host:4222")
		}
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return "", nil, errors.New("the query of the broker's address is malformed")
	}
	for name := range query {
		switch name {
		case "ca":
			options = append(options, nats.RootCAs(query.Get("ca")))
		case "cert", "key":
			options = append(options, nats.ClientCert(query.Get("cert"), query.Get("key")))
		case "creds":
			options = append(options, nats.UserCredentials(query.Get("creds")))
		default:
			return "", nil, errors.New("the query of the broker's address takes only ca, cert, key and creds")
		}
	}
	return servers, options, nil
}

// token writes a tenant as one element of a subject, with no dot or wildcard, and differently for each tenant.
func token(tenant string) string {
	var out strings.Builder
	for _, b := range []byte(tenant) {
		if b == '-' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			out.WriteByte(b)
		} else {
			out.WriteString("_" + hex.EncodeToString([]byte{b}))
		}
	}
	return out.String()
}

func (c *connection) Publish(topic string, data []byte) error {
	if err := c.Check(); err != nil {
		return err
	}
	err := c.conn.Publish(c.prefix+topic, data)
	if errors.Is(err, nats.ErrReconnectBufExceeded) {
		return errDisconnected
	}
	return err
}

func (c *connection) Subscribe(ctx context.Context, topic string, receive func([]byte)) (func(), error) {
	subscription, err := c.conn.Subscribe(c.prefix+topic, func(message *nats.Msg) { receive(message.Data) })
	if err != nil {
		return nil, fmt.Errorf("subscribe to NATS: %w", err)
	}
	cancel := func() { _ = subscription.Unsubscribe() }
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	if err = c.conn.FlushWithContext(ctx); err == nil && errors.Is(c.conn.LastError(), nats.ErrPermissionViolation) {
		err = fmt.Errorf("%w; allow %s>", c.conn.LastError(), c.prefix)
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("subscribe to NATS: %w", err)
	}
	return cancel, nil
}

func (c *connection) Check() error {
	if !c.connected.Load() {
		return errDisconnected
	}
	return nil
}

func (c *connection) Describe() broker.Description {
	return broker.Description{Adapter: "nats", Shared: true, MaxMessage: int(c.maxMessage.Load())}
}

func (c *connection) Close() error {
	c.conn.Close()
	c.connected.Store(false)
	return nil
}

//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// While the tables are locked, a call that used the database would not be answered.
func (b backend) warmCallsNeedNoDatabase(t *testing.T) {
	m := b.startManaged(t, b.newDatabase(t), ledgerConfig(""), 3)
	m.startLedgerDevice("first")
	var clients []*client
	for _, era := range []string{legacyEra, statelessEra} {
		clients = append(clients, m.connect(m.key("alice"), dial{era: era}))
	}
	callOnEachGateway := func(payload string) {
		for _, c := range clients {
			for range m.gateways {
				if got := c.call("ledger__echo", withID(payload)); got != payload {
					t.Fatalf("%d bytes came back as %d", len(payload), len(got))
				}
			}
		}
	}
	callOnEachGateway(strings.Repeat("é", 600_000)) // more than the broker takes in one message

	conn, err := pgx.Connect(t.Context(), m.database)
	must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "BEGIN; SELECT FROM fentaris_tenants FOR UPDATE; LOCK fentaris_records, fentaris_counters, fentaris_audit")
	must(t, err)
	for range 5 {
		callOnEachGateway("warm")
	}
}

// promptServer answers with as little work as it can, so that a benchmark measures the gateways.
var promptServer = program("prompt-echo-server", func() {
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}`,
		"tools/list": `{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}`,
		"tools/call": `{"content":[{"type":"text","text":"` + strings.Repeat("x", 64) + `"}]}`,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		if result, known := results[request.Method]; known {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, result)
		} else {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"unknown method"}}`+"\n", request.ID)
		}
	}
})

// BenchmarkCrossingTheBroker reports median latencies of interleaved calls, and their ratios to the direct call.
func BenchmarkCrossingTheBroker(b *testing.B) {
	servers := startBackend(b)
	cloud := fmt.Sprintf("mcp \"cloud\" {\n stdio { command = %q }\n}\npolicy \"cloud\" {\n allow \"cloud\" {}\n}\n", promptServer)
	m := servers.startManaged(b, servers.newDatabase(b), strings.Replace(ledgerConfig(""), ledgerServer, promptServer, 1)+cloud, 3)
	holder, other, third := m.gateways[0], m.gateways[1], m.gateways[2]
	m.through(holder, func() { m.startLedgerDevice("first") })
	key := m.key("alice")

	routes := []*struct {
		name, tool  string
		entry, home *daemon
		// direct is the index of the route that this one is compared with.
		direct  int
		session string
		took    []time.Duration
	}{
		{name: "cloud", tool: "cloud__echo", entry: holder, home: holder},
		{name: "cloud-session-elsewhere", tool: "cloud__echo", entry: other, home: holder},
		{name: "device", tool: "ledger__echo", entry: holder, home: holder, direct: 2},
		{name: "device-elsewhere", tool: "ledger__echo", entry: other, home: other, direct: 2},
		{name: "device-session-elsewhere", tool: "ledger__echo", entry: other, home: holder, direct: 2},
		{name: "device-both-elsewhere", tool: "ledger__echo", entry: third, home: other, direct: 2},
	}
	for _, route := range routes {
		c := route.home.connect(key, dial{})
		c.call(route.tool, "")
		route.session = c.ID()
	}
	for id := 0; b.Loop(); id++ {
		for _, route := range routes {
			body := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":{"text":"%064d"}}}`, id, route.tool, id)
			request, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, route.entry.url+"/mcp", strings.NewReader(body))
			request.Header = http.Header{
				"Authorization": {"Bearer " + key}, "Mcp-Session-Id": {route.session},
				"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
			}
			began := time.Now()
			response, err := http.DefaultClient.Do(request)
			must(b, err)
			answer, _ := io.ReadAll(response.Body)
			route.took = append(route.took, time.Since(began))
			if response.Body.Close() != nil || !bytes.Contains(answer, []byte("xxxx")) {
				b.Fatalf("%s: %s", route.name, answer)
			}
		}
	}
	median := func(i int) float64 {
		slices.Sort(routes[i].took)
		return float64(routes[i].took[len(routes[i].took)/2].Microseconds())
	}
	for i, route := range routes {
		if b.ReportMetric(median(i), route.name+"-µs"); i != route.direct {
			b.ReportMetric(median(i)/median(route.direct), route.name+"-ratio")
		}
	}
}

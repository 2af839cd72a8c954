package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const (
	teachers   = 20
	shownTools = 5
)

// searchConfig takes the MCPs' names and their servers' origin.
const searchConfig = `
mcp "data" {
  for_each = %s
  http { url = "%s/${each.key}" }
}
policy "everyone" {
  allow "*" { tools = ["*"] }
}
toolset "whole" {
  include "*" {}
}
toolset "plain" {
  include "*" {}
  search { learn = false }
}
toolset "learning" {
  include "*" {}
  search { learn = true }
}
`

// search measures ranking, learning, the time of a search and what a client reads, on public data.
func search(ctx context.Context, binary string, args []string) error {
	return printSearch(ctx, os.Stdout, binary, args)
}

func printSearch(ctx context.Context, out io.Writer, binary string, args []string) error {
	flags := flag.NewFlagSet("search", flag.ContinueOnError)
	dir := flags.String("data", "", "the folder of toole-tools.json, toole-queries.csv, livemcpbench-tools.json and livemcpbench-questions.json")
	uses := flags.Int("uses", 2000, "how many searches and calls teach")
	tools := flags.Int("tools", 5000, "over how many tools a search is timed")
	tuning := flags.Bool("tuning", false, "score only the part of ToolE that is set aside for tuning")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *dir == "" || *tools < 1 {
		return errors.New("use `bench search --data PATH`: docs/performance.md says which files it needs")
	}
	d, err := readSearchData(*dir, *uses)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "| Search | Measured | Goal |\n| --- | --- | --- |")
	if *tuning {
		return scoreToolE(ctx, out, binary, d, d.tuning)
	}
	if err := scoreToolE(ctx, out, binary, d, d.scored); err != nil {
		return err
	}
	if err := scoreTasks(ctx, out, binary, d); err != nil {
		return err
	}
	return timeSearches(ctx, out, binary, d, *tools)
}

// scoreToolE asks as alice, who teaches nothing.
func scoreToolE(ctx context.Context, out io.Writer, binary string, d searchData, queries []task) error {
	return withServers(ctx, binary, d.toole, func(r *rig, _ int) error {
		before, err := r.meanScore(ctx, "plain", queries, ndcg)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "| ToolE nDCG@5, descriptions only (%d queries) | %s | 0.55 |\n", len(queries), before)
		if err := r.teach(ctx, d.teaching, func(t task, _ []dataTool) dataTool {
			return dataTool{Name: tooleServer + "__" + t.Tools[0], InputSchema: jsontext.Value(`{"type":"object"}`)}
		}); err != nil {
			return err
		}
		after, err := r.meanScore(ctx, "learning", queries, ndcg)
		if err == nil {
			fmt.Fprintf(out, "| ToolE nDCG@5, after %d uses by %d people | %s | 0.80 |\n", len(d.teaching), teachers, after)
		}
		return err
	})
}

func scoreTasks(ctx context.Context, out io.Writer, binary string, d searchData) error {
	return withServers(ctx, binary, d.live, func(r *rig, whole int) error {
		score, err := r.meanScore(ctx, "plain", d.tasks, recall)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "| LiveMCPBench Recall@5 (%d tasks) | %s | 0.42 |\n", len(d.tasks), score)
		var shares []float64
		for _, t := range d.tasks {
			read, err := r.findAndCall(ctx, t.Question)
			if err != nil {
				return err
			}
			shares = append(shares, 100*float64(read)/float64(whole))
		}
		fmt.Fprintf(out, "| Bytes read to find and call one of %d tools, against the whole list of %d KiB: median, most | %.1f%%, %.1f%% | 5%% |\n",
			d.live.size(), whole>>10, median(shares), slices.Max(shares))
		return nil
	})
}

// findAndCall returns the bytes of the answers to a new client's greeting, list, search and call of the first tool found.
func (r *rig) findAndCall(ctx context.Context, query string) (int, error) {
	s, err := r.openToolset(ctx, "plain", r.key)
	if err != nil {
		return 0, err
	}
	defer s.client.CloseIdleConnections()
	if err := s.post(ctx, []byte(listRequest), false); err != nil {
		return 0, err
	}
	found, _, err := s.search(ctx, query)
	if len(found) > 0 {
		err = s.callTool(ctx, found[0])
	}
	return s.read, err
}

func timeSearches(ctx context.Context, out io.Writer, binary string, d searchData, tools int) error {
	servers := d.live.copied(tools)
	return withServers(ctx, binary, servers, func(r *rig, _ int) error {
		// No tool here is right for ToolE's queries, so people call any that they were shown.
		if err := r.teach(ctx, d.teaching, func(t task, found []dataTool) (tool dataTool) {
			if len(found) > 0 {
				tool = found[len(t.Question)%len(found)]
			}
			return tool
		}); err != nil {
			return err
		}
		for _, row := range []struct {
			name, toolset string
			queries       []task
		}{
			{"ToolE's queries", "plain", d.tuning},
			{"ToolE's queries, with lessons", "learning", d.tuning},
			{"LiveMCPBench's tasks", "plain", slices.Repeat(d.tasks, 10)},
		} {
			var times []time.Duration
			if err := r.ask(ctx, row.toolset, row.queries, func(_ task, _ []string, took time.Duration) { times = append(times, took) }); err != nil {
				return err
			}
			slices.Sort(times)
			fmt.Fprintf(out, "| A search over %d tools on %d servers, %s: median, p99 | %.2f ms, %.2f ms | 2 ms |\n",
				tools, len(servers), row.name, 1000*median(times).Seconds(), 1000*times[len(times)*99/100].Seconds())
		}
		return nil
	})
}

const listRequest = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`

// withServers serves the tools over HTTP, behind a gateway that knows them all. It gives measure the bytes of their list.
func withServers(ctx context.Context, binary string, servers dataServers, measure func(r *rig, whole int) error) error {
	var names []string
	lists := map[string]string{}
	for name, tools := range servers {
		list, err := json.Marshal(tools)
		if err != nil {
			return err
		}
		names, lists["/"+name] = append(names, name), string(list[1:len(list)-1])
	}
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		answerEcho(w, r, lists[r.URL.Path])
	}))
	defer host.Close()
	quoted, err := json.Marshal(names)
	if err != nil {
		return err
	}
	return withRig(ctx, binary, fmt.Sprintf(searchConfig, quoted, host.URL), func(r *rig) error {
		s, err := r.openToolset(ctx, "whole", r.key)
		if err != nil {
			return err
		}
		if err := await(ctx, fmt.Sprint(servers.size(), " tools are listed"), func() bool {
			var answer struct {
				Result struct {
					Tools []struct{} `json:"tools"`
				} `json:"result"`
			}
			return s.post(ctx, []byte(listRequest), false) == nil && json.Unmarshal(s.answer.Bytes(), &answer) == nil && len(answer.Result.Tools) == servers.size()
		}); err != nil {
			return err
		}
		return measure(r, s.answer.Len())
	})
}

func (r *rig) openToolset(ctx context.Context, toolset, key string) (*session, error) {
	return openSession(ctx, subject{name: "the gateway", url: r.url + "/mcp/" + toolset, token: key})
}

// teach has twenty people take turns to search, and then to call the tool that choose returns, if it has a name.
func (r *rig) teach(ctx context.Context, uses []task, choose func(t task, found []dataTool) dataTool) error {
	var sessions [teachers]*session
	for i := range sessions {
		made, err := adminapi.CreateKey.Call(ctx, r.admin, adminapi.KeyRequest{User: fmt.Sprint("person", i)})
		if err != nil {
			return err
		}
		if sessions[i], err = r.openToolset(ctx, "learning", made.Token); err != nil {
			return err
		}
	}
	for i, t := range uses {
		s := sessions[i%teachers]
		found, _, err := s.search(ctx, t.Question)
		if tool := choose(t, found); err == nil && tool.Name != "" {
			err = s.callTool(ctx, tool)
		}
		if err != nil {
			return err
		}
	}
	// What is measured next has been through the database.
	if err := r.gateway.Process.Signal(os.Interrupt); err != nil {
		return err
	}
	if err := r.gateway.Wait(); err != nil {
		return err
	}
	return r.serve(ctx, "127.0.0.1:0")
}

// ask makes each search as alice, once no server is awaited. It reports the servers' own names for the tools found.
func (r *rig) ask(ctx context.Context, toolset string, queries []task, report func(t task, found []string, took time.Duration)) error {
	s, err := r.openToolset(ctx, toolset, r.key)
	if err != nil {
		return err
	}
	if err := await(ctx, "every server is known", func() bool {
		_, _, err := s.search(ctx, "qqqq")
		return err == nil && !bytes.Contains(s.answer.Bytes(), []byte(`"waiting"`))
	}); err != nil {
		return err
	}
	for _, t := range queries {
		found, took, err := s.search(ctx, t.Question)
		if err != nil {
			return err
		}
		names := make([]string, len(found))
		for i, tool := range found {
			_, names[i], _ = strings.Cut(tool.Name, "__")
		}
		report(t, names, took)
	}
	return nil
}

// meanScore returns the mean, with its standard error.
func (r *rig) meanScore(ctx context.Context, toolset string, queries []task, score func(wanted, found []string) float64) (string, error) {
	var sum, squares float64
	err := r.ask(ctx, toolset, queries, func(t task, found []string, _ time.Duration) {
		s := score(t.Tools, found)
		sum, squares = sum+s, squares+s*s
	})
	n := float64(len(queries))
	return fmt.Sprintf("%.3f ± %.3f", sum/n, math.Sqrt(max(0, squares/n-sum*sum/n/n)/n)), err
}

// ndcg is for a query with one right tool.
func ndcg(wanted, found []string) float64 {
	if at := slices.Index(found, wanted[0]); at >= 0 {
		return 1 / math.Log2(float64(at+2))
	}
	return 0
}

// recall takes any server's tool of a wanted name, since the tasks name no servers.
func recall(wanted, found []string) (share float64) {
	for _, name := range wanted {
		if slices.Contains(found, name) {
			share += 1 / float64(len(wanted))
		}
	}
	return share
}

// search returns a time that ends with the answer's last byte.
func (s *session) search(ctx context.Context, query string) ([]dataTool, time.Duration, error) {
	result, took, err := s.call(ctx, "search_tools", fmt.Appendf(nil, `{"query":%s,"limit":%d}`, mcpwire.Quote(query), shownTools))
	if err != nil {
		return nil, 0, err
	}
	var found []dataTool
	err = json.Unmarshal(mcpwire.Get(mcpwire.Get(result, "structuredContent"), "tools"), &found)
	return found, took, err
}

func (s *session) callTool(ctx context.Context, tool dataTool) error {
	_, _, err := s.call(ctx, "call_tool", fmt.Appendf(nil, `{"name":%s,"arguments":%s}`, mcpwire.Quote(tool.Name), exampleOf(tool.InputSchema)))
	return err
}

// call returns a result that is no error.
func (s *session) call(ctx context.Context, tool string, arguments []byte) (jsontext.Value, time.Duration, error) {
	request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, tool, arguments)
	began := time.Now()
	err := s.post(ctx, request, false)
	took := time.Since(began)
	if err != nil {
		return nil, 0, err
	}
	answer, err := mcpwire.Parse(s.answer.Bytes())
	if err != nil || answer.Result == nil || string(mcpwire.Get(answer.Result, "isError")) == "true" {
		return nil, 0, fmt.Errorf("%s %.200s failed: %.300s", tool, arguments, &s.answer)
	}
	return answer.Result, took, nil
}

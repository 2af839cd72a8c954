package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// dataTool is a tool as its server lists it.
type dataTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema jsontext.Value  `json:"inputSchema"`
	Annotations *jsontext.Value `json:"annotations,omitzero"`
}

// dataServers are lists of tools by the MCP's name.
type dataServers map[string][]dataTool

// task is a query, and the tools that answer it, by their servers' own names.
type task struct {
	Question string   `json:"question"`
	Tools    []string `json:"tools"`
}

// searchData is ToolE and LiveMCPBench. ToolE's tools have no servers, and are given one.
type searchData struct {
	toole, live                     dataServers
	teaching, tuning, scored, tasks []task
}

const tooleServer = "toole"

// readSearchData splits ToolE's queries into so many for teaching, half as many again for tuning, and the rest for scoring.
func readSearchData(dir string, teaching int) (d searchData, err error) {
	var descriptions map[string]string
	var servers dataServers
	if err := cmp.Or(readJSON(dir, "toole-tools.json", &descriptions), readJSON(dir, "livemcpbench-tools.json", &servers),
		readJSON(dir, "livemcpbench-questions.json", &d.tasks)); err != nil {
		return d, err
	}
	d.toole, d.live = dataServers{}, dataServers{}
	for _, name := range slices.Sorted(maps.Keys(descriptions)) {
		d.toole[tooleServer] = append(d.toole[tooleServer], dataTool{Name: plainName(name), Description: descriptions[name], InputSchema: jsontext.Value(`{"type":"object"}`)})
	}
	for name, tools := range servers {
		d.live[plainName(name)] = tools
	}
	queries, err := readQueries(filepath.Join(dir, "toole-queries.csv"))
	if err != nil {
		return d, err
	}
	tuned := teaching + teaching*3/2
	if teaching < 1 || len(queries) <= tuned || len(d.tasks) == 0 || d.live.size() == 0 {
		return d, fmt.Errorf("%s needs LiveMCPBench's tools and tasks, and for %d uses more than %d queries of ToolE", dir, teaching, tuned)
	}
	d.teaching, d.tuning, d.scored = queries[:teaching], queries[teaching:tuned], queries[tuned:]
	return d, nil
}

func readJSON[T any](dir, name string, into *T) error {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// readQueries returns each text once, in the order of a seeded hash. That is a shuffle which no version of Go changes.
func readQueries(path string) (queries []task, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	in := csv.NewReader(bytes.NewReader(data))
	in.FieldsPerRecord = 2
	rows, err := in.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	byHash := map[string]task{}
	for _, row := range rows[min(1, len(rows)):] {
		sum := sha256.Sum256([]byte("fentaris\n" + row[0]))
		if _, again := byHash[string(sum[:])]; !again {
			byHash[string(sum[:])] = task{row[0], []string{plainName(row[1])}}
		}
	}
	for _, hash := range slices.Sorted(maps.Keys(byHash)) {
		queries = append(queries, byHash[hash])
	}
	return queries, nil
}

// plainName is one that the gateway shows as it is.
func plainName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, name)
}

func (s dataServers) size() (tools int) {
	for _, list := range s {
		tools += len(list)
	}
	return tools
}

// copied repeats the servers under new names until they have so many tools.
func (s dataServers) copied(tools int) dataServers {
	copies, names := dataServers{}, slices.Sorted(maps.Keys(s))
	for i := 0; tools > 0; i++ {
		name := names[i%len(names)]
		list := s[name][:min(len(s[name]), tools)]
		copies[fmt.Sprintf("%s-%d", name, i/len(names))], tools = list, tools-len(list)
	}
	return copies
}

// schema is as much of a JSON Schema as call_tool checks.
type schema struct {
	Type       jsontext.Value            `json:"type"`
	Enum       []jsontext.Value          `json:"enum"`
	Minimum    jsontext.Value            `json:"minimum"`
	Required   []string                  `json:"required"`
	Properties map[string]jsontext.Value `json:"properties"`
}

// exampleOf returns the least value that fits a schema.
func exampleOf(definition jsontext.Value) jsontext.Value {
	var s schema
	_ = json.Unmarshal(definition, &s) // The gateway refuses the call if this matters.
	is := func(kind string) bool { return bytes.Contains(s.Type, []byte(kind)) }
	switch {
	case len(s.Enum) > 0:
		return s.Enum[0]
	case is("object"):
		members := map[string]jsontext.Value{}
		for _, name := range s.Required {
			members[name] = exampleOf(s.Properties[name])
		}
		object, _ := json.Marshal(members) // They are valid.
		return object
	case is("array"):
		return jsontext.Value(`[]`)
	case is("boolean"):
		return jsontext.Value(`true`)
	case len(s.Minimum) > 0:
		return s.Minimum
	case is("number") || is("integer"):
		return jsontext.Value(`1`)
	}
	return jsontext.Value(`"x"`)
}

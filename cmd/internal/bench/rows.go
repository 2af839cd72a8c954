package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
)

// madeRows keeps each result by its size, so that making it is no part of any measurement.
var madeRows sync.Map

// rowsResult returns the members of a result of about this size, as a tool that queries a table gives it: the same rows as
// JSON inside a text, and as structuredContent.
func rowsResult(size int) []byte {
	if made, found := madeRows.Load(size); found {
		return made.([]byte)
	}
	random := rand.New(rand.NewPCG(1, 2))
	var rows []string
	for length := 0; length < size; {
		row := randomRow(random, len(rows))
		rows, length = append(rows, row), length+len(row)+len(mcpwire.Quote(row))
	}
	table := `{"rows":[` + strings.Join(rows, ",") + `]}`
	made := fmt.Appendf(nil, `"content":[{"type":"text","text":%s}],"structuredContent":%s`, mcpwire.Quote(table), table)
	madeRows.Store(size, made)
	return made
}

// randomRow varies in its lengths and kinds of value, or the processor would learn it by heart.
func randomRow(random *rand.Rand, number int) string {
	words := func(least, most int, from ...string) []string {
		picked := make([]string, least+random.IntN(most-least+1))
		for i := range picked {
			picked[i] = from[random.IntN(len(from))]
		}
		return picked
	}
	name := words(2, 3, "Zoë", "Müller", "Ana", "García", "Chen", "O'Brien", "Søren", "Patel", "Émile", "Smith")
	note := words(3, 12, "the", "order", "was", "shipped", "to", "a", "café", "after", "review", "of", `"urgent"`, "items", "and", "invoice")
	tags := words(0, 4, `"new"`, `"priority"`, `"export"`, `"résumé"`, `"b2b"`)
	return fmt.Sprintf(`{"id":%d,"name":%s,"active":%t,"score":%.2f,"visits":%d,"tags":[%s],"note":%s}`, 1000+number,
		mcpwire.Quote(strings.Join(name, " ")), random.IntN(2) == 0, random.Float64()*200-50, random.IntN(5000), strings.Join(tags, ","), mcpwire.Quote(strings.Join(note, " ")))
}

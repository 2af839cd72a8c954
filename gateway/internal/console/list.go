package console

import (
	"slices"
	"strconv"
	"strings"
)

const pageSize = 50

// list is a page of something that can be searched and filtered.
type list[T any] struct {
	Items   []T
	Search  string
	Filters []filter
	Pager   pager
}

// pager says which of a list a page shows. Previous and Next are addresses, or empty.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

// paginate returns the part of a list that the visit asks for. Past the end, that is the last.
func paginate[T any](v *visit, all []T) ([]T, pager) {
	at, _ := strconv.Atoi(v.query("page")) // Anything else is the first.
	at = max(1, min(at, (len(all)+pageSize-1)/pageSize))
	p := pager{First: (at-1)*pageSize + 1, Last: min(at*pageSize, len(all)), Total: len(all)}
	if at > 1 {
		p.Previous = v.with("page", strconv.Itoa(at-1))
	}
	if p.Last < p.Total {
		p.Next = v.with("page", strconv.Itoa(at+1))
	}
	return all[p.First-1 : p.Last], p
}

// filter is one of the links above a list, which each show a part of it.
type filter struct {
	Title, Address string
	Count          int
	Current        bool
}

// filterBy counts a list's items under each of some states, and returns those in the state that the visit asks for.
func filterBy[T any](v *visit, all []T, isIn func(item T, state string) bool, states ...string) (kept []T, filters []filter) {
	kept = all
	filters = []filter{{"all", v.with("state", "", "page", ""), len(all), true}}
	for _, state := range states {
		var matches []T
		for _, item := range all {
			if isIn(item, state) {
				matches = append(matches, item)
			}
		}
		current := v.query("state") == state
		if current {
			kept, filters[0].Current = matches, false
		}
		if current || len(matches) > 0 {
			filters = append(filters, filter{state, v.with("state", state, "page", ""), len(matches), current})
		}
	}
	return kept, filters
}

// hasWords reports whether each word of a search is in one of some texts, in any case.
func hasWords(search string, texts ...string) bool {
	all := strings.ToLower(strings.Join(texts, "\n"))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(search)), func(word string) bool { return !strings.Contains(all, word) })
}

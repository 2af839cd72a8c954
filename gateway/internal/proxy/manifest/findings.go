package manifest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/conform"
)

// Finding is something that a server said, and that clients get mended or not at all.
type Finding struct {
	// Kind is "tool", "prompt", "resource" or "template", with the server's own name for it; "list", with the method;
	// or "server".
	Kind, Name string
	Withheld   bool
	Reason     string
}

const (
	// maxFindings bounds those that are mended, and those that are withheld, in one list.
	maxFindings = 100
	// remembered is how long a finding is not logged again, and how long a mended result is told of, since nothing else
	// says that its server is fixed.
	remembered = 24 * time.Hour

	collides     = "it collides with another"
	stillReading = "it is still being read"
)

func newFinding(kind, name string, withheld bool, reason string) Finding {
	return Finding{kind, redact.Clip(redact.Line(name), 200), withheld, redact.Clip(redact.Line(reason), 500)}
}

// note keeps a finding, if there is a reason.
func (t *Table) note(l List, name string, withheld bool, reason string) {
	if reason == "" {
		return
	}
	f, alike := newFinding(Lists[l].noun, name, withheld, reason), 0
	for _, earlier := range t.findings {
		if earlier == f {
			return
		}
		if earlier.Withheld == withheld {
			alike++
		}
	}
	switch {
	case alike < maxFindings:
		t.findings = append(t.findings, f)
	case alike == maxFindings:
		t.findings = append(t.findings, Finding{"list", Lists[l].Method, withheld, fmt.Sprintf("there are more than the %d that are named", maxFindings)})
	}
}

// findingsOf returns what was found while a manifest was read, and in what the server says of itself.
func findingsOf(m *upstream.Manifest) (found []Finding) {
	for _, gap := range m.Gaps[:min(len(m.Gaps), maxFindings)] {
		if gap.Kind == upstream.GapPending {
			gap.Reason = stillReading
		}
		found = append(found, newFinding("list", gap.Method, gap.Kind != upstream.GapMended, gap.Reason))
	}
	var report conform.Report
	if conform.Info(m.Info, &report); report.Changes() != "" {
		found = append(found, newFinding("server", "serverInfo", false, report.Changes()))
	}
	return found
}

// Findings returns what is mended or withheld of the lists, the withheld first, and then what was in recent results.
func (i *Index) Findings() []Finding { return append(i.ListFindings(), i.log.inResults()...) }

// ListFindings leaves out the results, which may have been anyone's.
func (i *Index) ListFindings() []Finding {
	all := slices.Clone(i.findings)
	for _, t := range i.Tables {
		all = append(all, t.findings...)
	}
	withheld := slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return !f.Withheld })
	return append(withheld, slices.DeleteFunc(all, func(f Finding) bool { return f.Withheld })...)
}

// NoteResult records what was mended in a result. A resource goes unnamed, since its URI may be its reader's own data.
func (i *Index) NoteResult(l List, name, changes string) {
	if l == Resources || l == Templates {
		name = ""
	}
	i.log.note(&i.log.results, newFinding(Lists[l].noun, name, false, "in a result, "+changes))
}

// findingLog reports each finding about an MCP once, however often its lists are read or its tools called.
type findingLog struct {
	report func(Finding)

	mu              sync.Mutex
	listed, results lastMade
}

// lastMade holds when each finding was last made.
type lastMade map[Finding]time.Time

func (l *findingLog) note(among *lastMade, f Finding) {
	l.mu.Lock()
	isNew := among.add(f)
	l.mu.Unlock()
	if isNew {
		l.report(f)
	}
}

func (m *lastMade) add(f Finding) (isNew bool) {
	_, known := (*m)[f]
	if !known {
		if m.forgetOld(); len(*m) == maxFindings {
			return false
		}
	}
	if *m == nil {
		*m = lastMade{}
	}
	(*m)[f] = time.Now()
	return !known
}

func (m *lastMade) forgetOld() {
	maps.DeleteFunc(*m, func(_ Finding, last time.Time) bool { return time.Since(last) > remembered })
}

func (l *findingLog) inResults() []Finding {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.results.forgetOld()
	return slices.SortedFunc(maps.Keys(l.results), func(a, b Finding) int {
		return slices.Compare([]string{a.Kind, a.Name, a.Reason}, []string{b.Kind, b.Name, b.Reason})
	})
}

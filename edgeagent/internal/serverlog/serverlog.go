// Package serverlog keeps the recent standard error of each MCP's servers, in a bounded pair of files.
package serverlog

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// fileLimit is the size at which a file makes way for a new one.
const fileLimit = 256 << 10

// Log is one MCP's log. Its files are open only while they are written to.
type Log struct {
	Path string
	mu   sync.Mutex
}

// Add appends a line. A log that cannot be written never stops a server.
func (l *Log) Add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if info, err := os.Stat(l.Path); err != nil {
		_ = os.MkdirAll(filepath.Dir(l.Path), 0o700)
	} else if info.Size() > fileLimit {
		_ = os.Rename(l.Path, l.Path+".old")
	}
	if file, err := os.OpenFile(l.Path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_, _ = file.WriteString(time.Now().Format(time.RFC3339Nano) + " " + strings.ToValidUTF8(line, "\uFFFD") + "\n")
		_ = file.Close()
	}
}

// Line is one kept line.
type Line struct {
	Time time.Time
	Text string
}

// Read returns the kept lines of the log at path, oldest first.
func Read(path string) ([]Line, error) {
	var lines []Line
	for _, name := range []string{path + ".old", path} {
		text, err := os.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			stamp, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			if at, err := time.Parse(time.RFC3339Nano, stamp); err == nil {
				lines = append(lines, Line{at, rest})
			}
		}
	}
	return lines, nil
}

package serverlog

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestALogKeepsItsNewestLinesWithinABound(t *testing.T) {
	log := &Log{Path: filepath.Join(t.TempDir(), "logs", "files.log")}
	filler := strings.Repeat("x", 1000)
	for i := range 2000 {
		log.Add(fmt.Sprint(i, filler))
	}
	lines, err := Read(log.Path)
	if err != nil || len(lines) < fileLimit/1100 || len(lines) > 2*fileLimit/1000 {
		t.Fatalf("%d lines, %v", len(lines), err)
	}
	for i, line := range lines {
		if line.Text != fmt.Sprint(2000-len(lines)+i, filler) {
			t.Fatalf("line %d is %.10q", i, line.Text)
		}
	}
}

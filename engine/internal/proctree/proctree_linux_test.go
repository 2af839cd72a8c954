package proctree

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"testing"
)

func TestMemoryIsFoundThoughTheThreadsThatWereSeenHaveEnded(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip("python3 is not installed")
	}
	cmd := exec.Command("python3", "-uc", `
import threading
kept, job = b"x" * (32 << 20), threading.Thread(target=input)
job.start(); print(); job.join(); print(); input()`)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	lines := bufio.NewScanner(output)
	lines.Scan()
	tree := slices.Collect(Descendants(os.Getpid()))
	_, _ = input.Write([]byte("\n"))
	lines.Scan()
	if len(tree) != 1 || tree[0].Threads != 2 || tree[0].ProcessorTime() == 0 || tree[0].Resident() < 32<<20 || tree[0].Share() < 32<<20 {
		t.Errorf("the tree is %+v", tree)
	}
}

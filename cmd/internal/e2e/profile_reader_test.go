package e2e

import (
	"fmt"
	"os"

	"github.com/google/pprof/profile"
)

// read-profile prints a file's permissions, and all that the parser of `go tool pprof` finds in it.
var _ = program("read-profile", func() {
	text, err := profileText(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(text)
})

func profileText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	parsed, err := profile.ParseData(data)
	if err != nil {
		return "", err
	}
	for _, sample := range parsed.Sample {
		if len(sample.Label) > 0 {
			return "", fmt.Errorf("a sample has labels, which may hold values: %v", sample.Label)
		}
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s\n%s", info.Mode(), parsed), nil
}

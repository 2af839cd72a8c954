package filesmcp

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// serve shares a new folder, beside which lies a file named "outside", and returns a way to call a tool.
func serve(t *testing.T) (folder string, call func(tool string, arguments map[string]string) *mcp.CallToolResult) {
	folder = filepath.Join(t.TempDir(), "shared é")
	if err := os.Mkdir(folder, 0o700); err != nil {
		t.Fatal(err)
	}
	save(t, filepath.Join(folder, "..", "outside"), "private")
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	go func() { _ = Serve(t.Context(), folder, serverEnd) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), clientEnd, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return folder, func(tool string, arguments map[string]string) *mcp.CallToolResult {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
}

func save(t *testing.T, path, text string) {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func textOf(result *mcp.CallToolResult) string { return result.Content[0].(*mcp.TextContent).Text }

func TestFilesComeBackByteForByte(t *testing.T) {
	folder, call := serve(t)
	for _, text := range []string{"\ufeffa\r\nb", "", "😀"} {
		call("write_file", map[string]string{"path": "a/b é.txt", "content": text})
		if got := call("read_file", map[string]string{"path": "./a/b é.txt"}); got.IsError || textOf(got) != text {
			t.Errorf("wrote %q, read %q", text, textOf(got))
		}
	}
	if got := textOf(call("list_files", map[string]string{"path": "a"})); got != "b é.txt" {
		t.Errorf("the folder holds %q", got)
	}
	save(t, filepath.Join(folder, "binary"), "\xff\x00")
	if got := call("read_file", map[string]string{"path": "binary"}).Content[0].(*mcp.EmbeddedResource); string(got.Resource.Blob) != "\xff\x00" {
		t.Errorf("read %q", got.Resource.Blob)
	}
}

func TestNothingOutsideTheFolderIsReachedOrNamed(t *testing.T) {
	folder, call := serve(t)
	parent := filepath.Dir(folder)
	if err := os.Symlink(parent, filepath.Join(folder, "link")); err != nil {
		t.Skip("needs symbolic links")
	}
	for _, path := range []string{"../outside", "link/outside", "link", ".", ""} {
		for tool, arguments := range map[string]map[string]string{"read_file": {"path": path}, "write_file": {"path": path, "content": "x"}} {
			if got := call(tool, arguments); !got.IsError || strings.Contains(textOf(got), parent) {
				t.Errorf("%s %q: %s", tool, path, textOf(got))
			}
		}
	}
	for _, path := range []string{"..", "link", parent} {
		if got := call("list_files", map[string]string{"path": path}); !got.IsError {
			t.Errorf("listed %q: %s", path, textOf(got))
		}
	}
	if text, _ := os.ReadFile(filepath.Join(parent, "outside")); string(text) != "private" {
		t.Errorf("the file outside now holds %q", text)
	}
}

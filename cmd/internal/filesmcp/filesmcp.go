// Package filesmcp is a small MCP server that lists, reads and writes the files of one folder and nothing outside it.
package filesmcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/redact"
)

const (
	// maxFileBytes leaves room for the rest of the message.
	maxFileBytes = mcpwire.MaxMessageBytes - 1<<20
	maxEntries   = 10_000
)

// Serve serves the folder over transport until the client leaves or ctx ends.
func Serve(ctx context.Context, path string, transport mcp.Transport) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return fmt.Errorf("cannot open the folder to serve: %w", withoutPath(err))
	}
	defer func() { _ = root.Close() }()

	f := folder{root}
	server := mcp.NewServer(&mcp.Implementation{Name: "fentaris-files", Version: "1"},
		&mcp.ServerOptions{Instructions: "Paths are relative to one shared folder, and cannot leave it."})
	reading := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	mcp.AddTool(server, &mcp.Tool{
		Name: "list_files", Annotations: reading,
		Description: "List a folder, one name on each line. The names of folders end with a slash.",
	}, f.list)
	mcp.AddTool(server, &mcp.Tool{Name: "read_file", Description: "Read a file.", Annotations: reading}, f.read)
	mcp.AddTool(server, &mcp.Tool{
		Name: "write_file", Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Create or replace a text file, and any folders above it.",
	}, f.write)

	if err := server.Run(ctx, transport); ctx.Err() == nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

type folder struct{ root *os.Root }

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"the folder to list; the shared folder itself if left out"`
}

type readInput struct {
	Path string `json:"path" jsonschema:"the file, relative to the shared folder"`
}

type writeInput struct {
	Path    string `json:"path" jsonschema:"the file, relative to the shared folder"`
	Content string `json:"content" jsonschema:"the whole new text"`
}

func (f folder) list(_ context.Context, _ *mcp.CallToolRequest, in listInput) (*mcp.CallToolResult, any, error) {
	return f.at(cmp.Or(in.Path, "."), "list", func(name string) (mcp.Content, error) {
		dir, err := f.open(name, fs.ModeDir, "it is not a folder")
		if err != nil {
			return nil, err
		}
		defer func() { _ = dir.Close() }()
		entries, err := dir.ReadDir(maxEntries + 1)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(entries) > maxEntries {
			return nil, fmt.Errorf("it has more than the limit of %d entries", maxEntries)
		}
		names := make([]string, len(entries))
		for i, entry := range entries {
			if names[i] = redact.Line(entry.Name()); entry.IsDir() {
				names[i] += "/"
			}
		}
		slices.Sort(names)
		return &mcp.TextContent{Text: strings.Join(names, "\n")}, nil
	})
}

func (f folder) read(_ context.Context, _ *mcp.CallToolRequest, in readInput) (*mcp.CallToolResult, any, error) {
	return f.at(in.Path, "read", func(name string) (mcp.Content, error) {
		file, err := f.open(name, 0, "it is not a regular file")
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
		switch {
		case err != nil:
			return nil, err
		case len(data) > maxFileBytes:
			return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileBytes>>20)
		case utf8.Valid(data):
			return &mcp.TextContent{Text: string(data)}, nil
		}
		uri := url.URL{Scheme: "files", Path: "/" + filepath.ToSlash(name)}
		return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri.String(), MIMEType: http.DetectContentType(data), Blob: data}}, nil
	})
}

// write replaces the file in one step, so that a full disk or a crash leaves the old text whole.
func (f folder) write(_ context.Context, _ *mcp.CallToolRequest, in writeInput) (*mcp.CallToolResult, any, error) {
	return f.at(in.Path, "write", func(name string) (mcp.Content, error) {
		mode := fs.FileMode(0o644)
		if info, err := f.root.Lstat(name); err == nil {
			if mode = info.Mode(); !mode.IsRegular() || mode&0o200 == 0 {
				return nil, errors.New("it is read-only, or not a regular file")
			}
		}
		if err := f.root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return nil, err
		}
		draft := filepath.Join(filepath.Dir(name), ".fentaris-"+rand.Text())
		err := f.root.WriteFile(draft, []byte(in.Content), mode.Perm())
		if err == nil {
			err = f.root.Rename(draft, name)
		}
		if err != nil {
			_ = f.root.Remove(draft)
			return nil, err
		}
		return &mcp.TextContent{Text: fmt.Sprintf("Wrote %d bytes to %s.", len(in.Content), in.Path)}, nil
	})
}

// at does a tool's work on a path, which it first cleans as policy does, so that both mean the same file.
func (f folder) at(path, verb string, work func(name string) (mcp.Content, error)) (*mcp.CallToolResult, any, error) {
	name := filepath.Clean(path)
	if !filepath.IsLocal(name) {
		return nil, nil, fmt.Errorf("cannot %s %q: give a path that is relative to the shared folder and stays inside it", verb, path)
	}
	content, err := work(name)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot %s %q: %w", verb, path, withoutPath(err))
	}
	return &mcp.CallToolResult{Content: []mcp.Content{content}}, nil, nil
}

// open checks the kind of a file first, because opening a named pipe would wait for ever.
func (f folder) open(name string, kind fs.FileMode, otherwise string) (*os.File, error) {
	info, err := f.root.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.Mode().Type() != kind {
		return nil, errors.New(otherwise)
	}
	return f.root.Open(name)
}

// withoutPath keeps the place of the folder, which is its owner's business, out of an error.
func withoutPath(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

package console

import (
	"bytes"
	"embed"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/redact"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
)

//go:embed pages static
var files embed.FS

// page is what a handler wants shown.
type page struct {
	// template is a file's name in pages/, without its ending.
	template string
	Title    string
	// Data is of the type that the template expects.
	Data any
}

// frame is a page with what the layout needs around it.
type frame struct {
	page
	Who       auth.Principal
	FormToken string
	Links     []section
	// Current is the path of the section that the page belongs to.
	Current string
}

var functions = template.FuncMap{
	"root": func() string { return Root },
	// HTML escaping is the template's work. These two make visible what would reorder or hide text.
	"line":   redact.Line,
	"text":   redact.Text,
	"join":   func(items []string) string { return strings.Join(items, ", ") },
	"tone":   func(word any) string { return toneOf(fmt.Sprint(word)) },
	"indent": indent,
}

func toneOf(word string) string {
	switch word {
	case "healthy", "online", "ready", "allow", "approved", "ok", "connected", "+":
		return "good"
	case "offline", "cancelled", "unknown", "":
		return "quiet"
	case "unhealthy", "failing", "revoked", "deny", "denied", "error", "-", "!":
		return "bad"
	}
	if word == strings.ToUpper(word) && len(word) > 1 {
		return "bad" // An error code.
	}
	return "warn"
}

// indent lays out JSON for reading. It changes only the space between tokens.
func indent(value []byte) string {
	if len(value) == 0 {
		return "no arguments"
	}
	laidOut := jsontext.Value(value).Clone()
	_ = laidOut.Indent(jsontext.WithIndent("  ")) // If it fails, the value stays as it was.
	return redact.Text(string(laidOut))
}

// render parses its templates at each request: pages are rare, and an idle gateway then holds none.
func (c *console) render(w http.ResponseWriter, status int, shown frame) {
	var body bytes.Buffer
	parsed, err := template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", "pages/"+shown.template+".html")
	if err == nil {
		err = parsed.Execute(&body, shown)
	}
	if err != nil {
		c.Observer.Warn("console.failed", slog.Any("error", err))
		http.Error(w, "This page could not be drawn. The gateway's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // The browser has gone.
}

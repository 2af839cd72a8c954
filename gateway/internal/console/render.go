package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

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

// frame is a page with what the layout needs around it. Only the page is set for someone who has not signed in.
type frame struct {
	page
	Who       auth.Principal
	FormToken string
	// Here is the page's address, to which its forms go.
	Here    string
	Menu    []menuGroup
	Section section
	Waiting int
	Notice  notice
}

func (c *console) frameOf(v *visit, shown page) frame {
	f := frame{page: shown, Who: v.who, FormToken: v.session.FormToken, Here: v.URL.RequestURI(), Menu: menu(v.who), Waiting: c.API.CountWaiting(v.who)}
	path := v.URL.Path
	if path == Root+"/" && !hasRole(v.who) {
		path += "home"
	}
	if s := sectionOf(path); s != nil {
		f.Section = *s
	}
	return f
}

var functions = template.FuncMap{
	"root": func() string { return Root },
	// HTML escaping is the template's work. These two make visible what would reorder or hide text.
	"line":       redact.Line,
	"text":       redact.Text,
	"join":       func(items []string) string { return strings.Join(items, ", ") },
	"count":      count,
	"number":     number[int],
	"ago":        func(t time.Time) string { return relative(t, time.Now()) },
	"lasted":     func(t time.Time) string { return roughly(time.Since(t)) },
	"left":       func(t time.Time) string { return roughly(time.Until(t)) },
	"took":       took,
	"status":     func(word any) status { return statusOfWord(fmt.Sprint(word)) },
	"place":      placeStatus,
	"arguments":  layOut,
	"serverPage": serverPage,
	"devicePage": devicePage,
}

func serverPage(mcp string) string  { return Root + "/servers/" + url.PathEscape(mcp) }
func devicePage(name string) string { return Root + "/device?name=" + url.QueryEscape(name) }

// render parses its templates at each request: pages are rare, and an idle gateway then holds none.
func (c *console) render(w http.ResponseWriter, status int, shown frame) {
	var body bytes.Buffer
	own := template.FuncMap{"prose": func(message string) template.HTML { return prose(c.Auth.Origin(), message) }}
	parsed, err := template.New("layout.html").Funcs(functions).Funcs(own).ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+shown.template+".html")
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

// serveStatic has a browser ask each time whether a file has changed, as it does with an upgrade.
func (c *console) serveStatic(w http.ResponseWriter, r *http.Request) {
	content, err := files.ReadFile("static/" + r.PathValue("file"))
	if err != nil {
		c.notFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, r.URL.Path, time.Time{}, bytes.NewReader(content))
}

package registry

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/html"
)

// listingMembers are all that installing needs of a listing. Whatever else an address may answer does not pass.
var listingMembers = []string{"name", "dist-tags", "versions", "time", "modified", "meta", "files", "project-status"}

// relayListing passes on a package's list of versions, with its links made to lead through the route.
func (r *route) relayListing(w http.ResponseWriter, response *http.Response) error {
	page, body := response.Request.URL, bufio.NewReader(io.LimitReader(response.Body, maxListingBytes+1))
	start, _ := body.Peek(512) // A shorter listing is whole.
	switch {
	case strings.HasPrefix(strings.TrimSpace(string(start)), "{"):
		return r.relayJSON(w, body, page)
	case r.format != npmFormat:
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		return r.relayHTML(w, body, page)
	}
	clear(w.Header())
	refuse(w, http.StatusForbidden, r.connection.explain("what answers is no registry, and may be a sign-in page. The owner's npm settings name it"))
	return nil
}

func (r *route) relayJSON(w io.Writer, body io.Reader, page *url.URL) error {
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	in, out, redactor := jsontext.NewDecoder(body, lenient...), jsontext.NewEncoder(w, lenient...), r.redactor()
	for member := ""; ; {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		if token.Kind() == '"' {
			text := token.String()
			container, read := in.StackIndex(in.StackDepth())
			switch isName := container == '{' && read%2 == 1; {
			case isName && in.StackDepth() == 1 && !slices.Contains(listingMembers, text):
				if err := in.SkipValue(); err != nil {
					return err
				}
				continue
			case isName:
				member = text
			case (member == "tarball" || member == "url") && isLink(in.StackPointer()):
				text = r.link(page, text)
			case member == "_resolved" || member == "_from":
				text = "" // Old versions of npm published where they had fetched from.
			}
			token = jsontext.String(redactor.String(text))
		}
		if err := out.WriteToken(token); err != nil || in.StackDepth() == 0 {
			return err
		}
	}
}

func isLink(pointer jsontext.Pointer) bool {
	steps := slices.Collect(pointer.Tokens())
	return len(steps) == 4 && steps[0] == "versions" && steps[2] == "dist" && steps[3] == "tarball" ||
		len(steps) == 3 && steps[0] == "files" && steps[2] == "url"
}

// relayHTML writes a new page that has only the links to packages.
func (r *route) relayHTML(w io.Writer, body io.Reader, page *url.URL) error {
	limited := &io.LimitedReader{R: body, N: maxListingBytes}
	in, redactor := html.NewTokenizer(limited), r.redactor()
	in.SetMaxBuf(1 << 20)
	_, err := io.WriteString(w, "<!DOCTYPE html>\n")
	for base := page; err == nil && in.Next() != html.ErrorToken; {
		tag := in.Token()
		href := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == "href" })
		if href < 0 {
			continue
		}
		if moved, err := page.Parse(tag.Attr[href].Val); err == nil && tag.Data == "base" {
			base = moved
		}
		if link := r.link(base, tag.Attr[href].Val); link != "" && tag.Data == "a" {
			tag.Type, tag.Attr[href].Val = html.StartTagToken, link
			name, _, _ := strings.Cut(link[strings.LastIndex(link, "/")+1:], "#")
			_, err = io.WriteString(w, redactor.String(tag.String()+html.EscapeString(name)+"</a>\n"))
		}
	}
	switch {
	case err != nil:
		return err
	case limited.N == 0:
		return errors.New("the listing is too long")
	case errors.Is(in.Err(), io.EOF):
		return nil
	}
	return in.Err()
}

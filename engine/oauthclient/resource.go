package oauthclient

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
)

// resource is a server's metadata (RFC 9728). It is zero for a server that has none.
type resource struct {
	id              string
	issuers, scopes []string
}

func (d *discovery) findResource(ctx context.Context) (resource, error) {
	root := origin(d.address) + "/.well-known/oauth-protected-resource"
	addresses := []string{root + strings.TrimSuffix(d.address.EscapedPath(), "/"), root}
	if path := d.address.EscapedPath(); len(path) > 1 {
		addresses = slices.Insert(addresses, 0, root+path)
	}
	if named, err := d.address.Parse(d.probed.metadataURL); err == nil && d.probed.metadataURL != "" {
		named.User = nil
		addresses = slices.Insert(addresses, 0, named.String())
	}
	document, err := d.firstDocument(ctx, "resource", addresses, d.toServer)
	if document == nil {
		return resource{}, err
	}
	ids := stringsOf(document, "resource")
	i := slices.IndexFunc(ids, func(id string) bool { return identifies(id, d.address) })
	if i < 0 {
		// Its token would be good at that other server.
		return resource{}, d.unavailable("The server %q says that it is the resource \"%s\", which its url is not part of. Correct the url, or tell the server's owner.", d.Name, d.quote(strings.Join(ids, " ")))
	}
	return resource{id: ids[i], issuers: stringsOf(document, "authorization_servers"), scopes: validScopes(stringsOf(document, "scopes_supported"))}, nil
}

// identifies reports whether id is the server's address, or a part of its origin that holds it.
func identifies(id string, server *url.URL) bool {
	address, err := url.Parse(id)
	return err == nil && len(id) <= maxURLBytes && address.User == nil && !strings.Contains(id, "#") && origin(address) == origin(server) &&
		strings.HasPrefix(server.EscapedPath()+"/", strings.TrimSuffix(address.EscapedPath(), "/")+"/")
}

// indicator is the resource that tokens are asked for (RFC 8707). A person's browser sees it.
func (d *discovery) indicator() string {
	own := origin(d.address)
	if d.address.Path != "/" {
		own += d.address.EscapedPath()
	}
	for _, id := range []string{cmp.Or(d.resource.id, own), own} {
		if d.Redactor.String(id) == id {
			return id
		}
	}
	return origin(d.address)
}

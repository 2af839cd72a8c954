package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

type keyList struct {
	list[adminapi.Key]
	// Endpoints are the names to which a new key can be held.
	Endpoints []string
	// Latest is when any key that the visitor makes ends, or zero.
	Latest time.Time
}

// ownKeys are newest first. They are an admin's own too: everyone's are for the command line.
func (c *console) ownKeys(v *visit) ([]adminapi.Key, error) {
	keys, err := invoke(c, v, adminapi.ListKeys, adminapi.UserRef{User: v.who.User})
	slices.SortStableFunc(keys, func(a, b adminapi.Key) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return keys, err
}

func (c *console) keys(v *visit) (page, error) {
	keys, err := c.ownKeys(v)
	viewer, shown := c.viewerOf(v.who), keyList{}
	shown.Items, shown.Pager = paginate(v, keys)
	for _, t := range c.ownToolsets(viewer) {
		shown.Endpoints = append(shown.Endpoints, t.Name)
	}
	shown.Endpoints = append(shown.Endpoints, viewer.Rights.MCPs()...)
	if !v.who.IsAdmin() {
		shown.Latest = c.Auth.Ends(v.who)
	}
	return page{"keys", "Keys", shown}, err
}

const shownOnce = "Copy it now: it is not shown again."

func (c *console) changeKeys(v *visit) (_ string, told notice, _ error) {
	switch id := v.PostFormValue("id"); v.PostFormValue("do") {
	case "create":
		days, err := strconv.ParseUint(v.PostFormValue("days"), 10, 16)
		if err != nil {
			return "", told, errNoSuchAction
		}
		key, err := invoke(c, v, adminapi.CreateKey, adminapi.KeyRequest{
			Name: strings.TrimSpace(v.PostFormValue("name")), MCP: v.PostFormValue("mcp"), Expires: catalog.Duration(time.Duration(days) * 24 * time.Hour),
		})
		told = done("This is your new key. %s", shownOnce).warning(key.Warning)
		told.Secret = key.Token
		return "", told, err
	case "rotate":
		key, err := invoke(c, v, adminapi.RotateKey, adminapi.KeyRotation{ID: id})
		told = done("This is the key's successor. %s The old one stops working %s.", shownOnce, relative(key.Replaces.ExpiresAt, time.Now())).warning(key.Warning)
		told.Secret = key.Token
		return "", told, err
	case "revoke":
		key, err := invoke(c, v, adminapi.RevokeKey, adminapi.KeyRef{ID: id})
		return "", done("The key %s is revoked.", cmp.Or(key.Name, key.ID)).warning(key.Warning), err
	}
	return "", told, errNoSuchAction
}

package console

import (
	"net/http"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func (c *console) sessions(v *visit) (page, error) {
	sessions, err := invoke(c, v, adminapi.ListSessions, adminapi.SessionQuery{})
	shown := list[adminapi.Session]{Search: v.query("search")}
	sessions = slices.DeleteFunc(sessions, func(s adminapi.Session) bool {
		texts := []string{s.ID, s.User, s.Client, s.Endpoint, s.Credential}
		for _, pin := range s.Pins {
			texts = append(texts, pin.Device)
		}
		return !hasWords(shown.Search, texts...)
	})
	slices.Reverse(sessions)
	shown.Items, shown.Pager = paginate(v, sessions)
	return page{"sessions", "Sessions", shown}, err
}

func (c *console) endSession(v *visit) (string, notice, error) {
	_, err := invoke(c, v, adminapi.EndSession, adminapi.SessionID{ID: v.PostFormValue("id")})
	if statusOf(err, 0) == http.StatusNotFound {
		return "", notice{Tone: warn, Text: "That session had ended already."}, nil
	}
	return "", done("The session has ended, and its servers with it. Its client can start another, unless its key or its sign-in is revoked too."), err
}

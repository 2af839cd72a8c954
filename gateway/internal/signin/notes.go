package signin

import (
	"encoding/base64"
	"net/http"
	"time"

	"github.com/fentaris/fentaris-go/gateway/internal/sealed"
)

const (
	noteCookie   = "fentaris_note"
	noteLifetime = time.Minute
)

// Seal returns a text in a form that only this session can open, and that no one else can have made.
func (s Session) Seal(purpose, text string) string {
	return base64.RawURLEncoding.EncodeToString(sealed.Seal(purpose+" "+s.cookie, text))
}

// Open returns "" for anything that Seal did not make for that purpose.
func (s Session) Open(purpose, text string) string {
	raw, _ := base64.RawURLEncoding.DecodeString(text) // A damaged one does not open.
	plain, _ := sealed.Text(raw).Open(purpose + " " + s.cookie)
	return plain
}

// LeaveNote gives the session's next page a note of up to 2 KiB, on whichever gateway draws it.
func (s *Service) LeaveNote(w http.ResponseWriter, session Session, note string) {
	s.setCookie(w, noteCookie, session.Seal(noteCookie, note), noteLifetime)
}

// TakeNote returns the note that was left, once.
func (s *Service) TakeNote(w http.ResponseWriter, r *http.Request, session Session) string {
	cookie, err := r.Cookie(noteCookie)
	if err != nil {
		return ""
	}
	s.setCookie(w, noteCookie, "", 0)
	return session.Open(noteCookie, valueOf(cookie))
}

// HadSession reports whether a browser still presents a session, whether or not that has ended.
func (s *Service) HadSession(r *http.Request) bool { return len(s.presented(r)) > 0 }

package clients

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const maxNameRunes = 80

// The ways in which a client proves itself.
const (
	methodNone  = "none"
	methodBasic = "client_secret_basic"
	methodPost  = "client_secret_post"
	methodJWT   = "private_key_jwt"
)

// AuthMethods are the ways in which a client may prove itself at the token and revocation endpoints.
var AuthMethods = []string{methodNone, methodBasic, methodPost, methodJWT}

// metadata is what the gateway reads of a client's description of itself (RFC 7591, section 2), in a registration or
// in a document. It ignores the rest, and so never shows or fetches a logo or a link.
type metadata struct {
	ID            string         `json:"client_id"`
	Name          string         `json:"client_name"`
	RedirectURIs  []string       `json:"redirect_uris"`
	GrantTypes    []string       `json:"grant_types"`
	ResponseTypes []string       `json:"response_types"`
	Method        string         `json:"token_endpoint_auth_method"`
	Methods       []string       `json:"token_endpoint_auth_methods_supported"`
	KeysURI       string         `json:"jwks_uri"`
	Keys          jsontext.Value `json:"jwks"`
	Secret        jsontext.Value `json:"client_secret"`
	SecretExpires jsontext.Value `json:"client_secret_expires_at"`
}

// profile is the checked part of a client's metadata. It is part of the stored format.
type profile struct {
	ClaimedName  string   `json:"name,omitzero"`
	RedirectURIs []string `json:"redirect_uris"`
	// MustSign means that only an assertion by one of its keys proves the client.
	MustSign bool   `json:"must_sign,omitzero"`
	KeysURI  string `json:"jwks_uri,omitzero"`
	Keys     string `json:"jwks,omitzero"`
}

func (p profile) name() string { return cmp.Or(p.ClaimedName, "Unnamed client") }

func (p profile) client(id string, kind Kind) Client {
	return Client{ID: id, Name: p.name(), Kind: kind, profile: p}
}

func parseMetadata(body []byte) (metadata, error) {
	var m metadata
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	err := json.Unmarshal(body, &m)
	if wrong, is := errors.AsType[*json.SemanticError](err); is && wrong.JSONPointer != "" {
		return m, fmt.Errorf("%s has the wrong type", wrong.JSONPointer[1:])
	}
	switch {
	case err != nil || jsontext.Value(body).Kind() != '{':
		return m, errors.New("it must be one JSON object, in UTF-8, with no member twice")
	case len(m.GrantTypes) > 0 && !slices.Contains(m.GrantTypes, "authorization_code"):
		return m, errors.New("grant_types must include authorization_code, the only way to a first token here")
	case len(m.ResponseTypes) > 0 && !slices.Contains(m.ResponseTypes, "code"):
		return m, errors.New("response_types must include code")
	}
	return m, nil
}

// profile checks the keys of a client that can sign. The caller checks the redirects.
func (m metadata) profile() (profile, error) {
	p := profile{ClaimedName: plainName(m.Name), RedirectURIs: m.RedirectURIs}
	if _, err := parseKeySet(m.Keys); errors.Is(err, errPrivateKey) {
		return p, fmt.Errorf("jwks is unusable, as %w", err) // Even if the client does not sign.
	}
	if m.Method != methodJWT && !slices.Contains(m.Methods, methodJWT) {
		return p, nil
	}
	p.MustSign = m.Method != methodNone && !slices.Contains(m.Methods, methodNone)
	switch {
	case m.KeysURI != "" && isSet(m.Keys):
		return p, errors.New("it may not have both jwks and jwks_uri")
	case m.KeysURI != "":
		if err := checkAddress(m.KeysURI); err != nil {
			return p, fmt.Errorf("jwks_uri is unusable, as %w", err)
		}
		p.KeysURI = m.KeysURI
	case isSet(m.Keys):
		if _, err := parseKeySet(m.Keys); err != nil {
			return p, fmt.Errorf("jwks is unusable, as %w", err)
		}
		p.Keys = string(m.Keys)
	case p.MustSign:
		return p, errors.New("private_key_jwt needs jwks_uri or jwks")
	}
	return p, nil
}

func isSet(member jsontext.Value) bool { return len(member) > 0 && member.Kind() != 'n' }

// plainName makes one short line of a name, without the characters that hide, reorder or move the text around it.
func plainName(name string) string {
	visible := strings.Map(func(c rune) rune {
		switch {
		case unicode.IsSpace(c):
			return ' '
		case !unicode.IsGraphic(c) || unicode.Is(unicode.Other_Default_Ignorable_Code_Point, c):
			return -1
		}
		return c
	}, name)
	line := []rune(strings.Join(strings.Fields(visible), " "))
	if len(line) > maxNameRunes {
		line = append(line[:maxNameRunes-1], '…')
	}
	return string(line)
}

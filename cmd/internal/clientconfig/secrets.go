package clientconfig

import (
	"regexp"
	"strings"
)

var (
	secretName = regexp.MustCompile(`(?i)token|secret|passw|passphrase|credential|cookie|bearer|authoriz|signature|key$|(^|[^a-z])(keys?|auth|pat|pass|pwd|dsn|sig)([^a-z]|$)`)
	// harmlessHeader lists what is copied as it is. Any other header is taken for a credential.
	harmlessHeader = regexp.MustCompile(`(?i)^(accept.*|content-.*|user-agent|.*-version|x-mcp-(toolsets|tools|readonly))$`)
	harmlessValue  = regexp.MustCompile(`^(true|false|)$`)

	placeholder = regexp.MustCompile(`\$\{([^{}]+)\}`)
	scheme      = regexp.MustCompile(`(?i)^(bearer|basic|token)( +|$)`)
	assignment  = regexp.MustCompile(`^(-{0,2}[A-Za-z][\w.-]*)(=|: +)`)

	// embedded finds secrets inside a longer text: the password of an address, a named value, a word that may be a token.
	embedded = regexp.MustCompile(`://[^/:@\s]*:(?P<password>[^\s/]+)@` +
		`|(?P<name>[\w-]+)(?:=|\\?":\s*\\?"|: +)(?i:(?:bearer|basic|token) +)?` +
		`|(?P<word>[\w+-]{20,}(?:\.[\w+-]{6,})*=*)` +
		`|--(?P<flag>[\w-]+) +`)
	// opaque is a whole value that could be in base64.
	opaque      = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9+/]{29,}=*$`)
	valueEnd    = regexp.MustCompile(`^[^&;"\\\s]*`)
	tokenPrefix = regexp.MustCompile(`^(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk[-_]|rk_|AKIA|AIza|eyJ|ntn_|hf_)`)
	longRun     = regexp.MustCompile(`[A-Za-z0-9]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

func isSecretName(name string) bool { return secretName.MatchString(name) }

func looksLikeToken(word string) bool {
	run := longRun.FindString(word)
	return tokenPrefix.MatchString(word) || strings.ContainsAny(run, "0123456789") && strings.Trim(run, "0123456789") != ""
}

// piece is literal text, or else a reference.
type piece struct{ text, reference string }

// argument converts one argument. Flag is the one before it, if that may take it as its value.
func (r *recipe) argument(flag, text string) string {
	if found := assignment.FindStringSubmatch(text); found != nil && !isSecretName(flag) {
		header := flag == "--header" || flag == "-H"
		secret := isSecretName(found[1]) || header && !harmlessHeader.MatchString(found[1])
		return expression(append([]piece{{text: found[0]}}, r.pieces(found[1], text[len(found[0]):], secret)...))
	}
	if !isSecretName(flag) || strings.HasPrefix(text, "--") {
		return r.value("token", text, false)
	}
	return r.value(flag, text, true)
}

// value returns the HCL for a text. With secret set, all of it is one; otherwise secrets are looked for inside it.
func (r *recipe) value(name, text string, secret bool) string {
	return expression(r.pieces(name, text, secret))
}

func (r *recipe) pieces(name, text string, secret bool) (pieces []piece) {
	secret = secret || opaque.MatchString(text) && (looksLikeToken(text) || text != strings.ToLower(text) && strings.ContainsAny(text, "0123456789"))
	if secret && !harmlessValue.MatchString(text) {
		prefix := scheme.FindString(text)
		rest := text[len(prefix):]
		if strings.Trim(placeholder.ReplaceAllString(rest, ""), " :/") != "" {
			return []piece{{text: prefix}, {reference: r.declare("secret", name, "", "")}}
		}
	}
	for {
		at := placeholder.FindStringSubmatchIndex(text)
		if at == nil {
			return append(pieces, r.scan(name, text)...)
		}
		pieces = append(append(pieces, r.scan(name, text[:at[0]])...), r.placeholder(text[at[2]:at[3]], secret))
		text = text[at[1]:]
	}
}

// scan replaces the secrets that stand inside a text.
func (r *recipe) scan(name, text string) (pieces []piece) {
	for {
		at := embedded.FindStringSubmatchIndex(text)
		if at == nil {
			return append(pieces, piece{text: text})
		}
		hint, start, end := name, at[1], at[1]
		switch {
		case at[2] >= 0:
			hint, start, end = "password", at[2], at[3]
		case at[4] >= 0 && looksLikeToken(text[at[4]:at[5]]) && at[5]-at[4] >= 20: // Its padding passed for an equals sign.
			start, end = at[4], at[5]+len(valueEnd.FindString(text[at[5]:]))
		case at[4] >= 0 && isSecretName(text[at[4]:at[5]]):
			hint, end = text[at[4]:at[5]], start+len(valueEnd.FindString(text[start:]))
		case at[8] >= 0 && isSecretName(text[at[8]:at[9]]) && !strings.HasPrefix(text[start:], "--"):
			hint, end = text[at[8]:at[9]], start+len(valueEnd.FindString(text[start:]))
		case at[6] >= 0 && looksLikeToken(text[at[6]:at[7]]) && !strings.HasSuffix(text[:at[6]], "sha256:"):
			start = at[6]
		}
		if harmlessValue.MatchString(text[start:end]) {
			pieces = append(pieces, piece{text: text[:end]})
		} else {
			pieces = append(pieces, piece{text: text[:start]}, piece{reference: r.declare("secret", hint, "", "")})
		}
		text = text[end:]
	}
}

// placeholder converts what a client would fill in: ${input:ID}, ${env:NAME}, ${NAME:-DEFAULT} or a folder.
func (r *recipe) placeholder(inside string, secret bool) piece {
	if inside == "/" || inside == "pathSeparator" {
		return piece{text: "/"}
	}
	if reference, ok := r.holes[inside]; ok {
		return piece{reference: reference}
	}
	kind, body := "string", ""
	name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(inside, "env:"), ":-")
	variable := name
	if id, ok := strings.CutPrefix(inside, "input:"); ok {
		name, variable, secret = id, "", secret || r.inputs[id].Password
		if description := r.inputs[id].Description; description != "" {
			body = " description = " + quote(description) + " "
		}
	}
	switch {
	case name == "workspaceFolder" || name == "workspaceRoot":
		kind, name, body = "folder", "workspace", ` access = "read-write" `
	case name == "userHome" || name == "HOME":
		r.note("%q uses the home folder, which a device does not share whole. Put a setup folder or file in its place.", r.mcp)
	case secret || isSecretName(name) || looksLikeToken(fallback) || strings.Contains(fallback, "@"):
		kind = "secret"
	case hasFallback && !r.onDevice:
		return piece{text: fallback}
	case hasFallback:
		body = " default = " + quote(fallback) + " "
	}
	r.holes[inside] = r.declare(kind, name, variable, body)
	return piece{reference: r.holes[inside]}
}

// expression writes pieces as one HCL value.
func expression(pieces []piece) string {
	var all, text strings.Builder
	flush := func(beforeReference bool) {
		quoted := quote(text.String())
		quoted = quoted[1 : len(quoted)-1]
		if rest := strings.TrimRight(quoted, "$"); beforeReference { // "$${" would be an escape.
			quoted = rest + strings.Repeat(`${"$"}`, len(quoted)-len(rest))
		}
		all.WriteString(quoted)
		text.Reset()
	}
	last := ""
	for _, p := range pieces {
		if text.WriteString(p.text); p.reference != "" {
			flush(true)
			all.WriteString("${" + p.reference + "}")
			last = p.reference
		}
	}
	flush(false)
	if last != "" && all.String() == "${"+last+"}" {
		return last
	}
	return `"` + all.String() + `"`
}

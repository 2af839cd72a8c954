package clientconfig

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// server is one server of a list, whatever its format.
type server struct {
	name, description string
	// leftOut says why the server is not imported, if it is not.
	leftOut string
	// notes are sentences that follow the server's name.
	notes []string

	command, cwd value
	args         []value
	env          pairs
	// install is set when the command comes from a pinned package.
	install *catalog.Install
	sandbox sandbox
	dialect dialect
	// line finds where its entry starts.
	line func() int
	// mounts belongs to a container. Unnamed holds the grants that it needs and that its launch does not refer to.
	mounts  []mount
	unnamed []value

	url     value
	sse     bool
	headers pairs
	signIn  signIn

	timeout time.Duration
	tools   access

	// written is the address, or the command and its arguments, as the file has them. Its own rules refer to that.
	written []string
	// project is the folder that its relative paths start from, where that is not the list's own.
	project string
	// inputs is what the file declares for its placeholders, and filled the input that stands for each one that is used.
	inputs map[string]input
	filled map[string]*input
}

// dialect is a client that reads the common keys in a way of its own.
type dialect int

const (
	usual dialect = iota
	// cline counts in seconds, and takes an address for SSE.
	cline
	// gemini also fills in %NAME%.
	gemini
	// codex fills in nothing.
	codex
)

// dialectOf goes by the name that a client gives its file.
func dialectOf(path string) dialect {
	switch {
	case strings.HasSuffix(path, "mcp_settings.json"):
		return cline
	case strings.Contains(strings.ToLower(filepath.Base(filepath.Dir(path))+filepath.Base(path)), "gemini"):
		return gemini
	}
	return usual
}

// sandbox is how the client confined a server.
type sandbox struct {
	noNetwork bool
	// hosts take the place of noNetwork, where they can be enforced.
	hosts []string
	// With limitsWrites, only paths at or below one of writable may be changed.
	limitsWrites bool
	writable     []string
	// unreadable are the paths that it may not even read.
	unreadable []string
}

func (s *server) isRemote() bool { return s.command.text == "" }

func (s *server) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

// leaveOut keeps the first reason.
func (s *server) leaveOut(format string, args ...any) {
	if s.leftOut == "" {
		s.leftOut = fmt.Sprintf(format, args...)
	}
}

// shared returns the one input that stands for a placeholder or a path, however often that is used.
func (s *server) shared(key string, in input) *input {
	if s.filled[key] == nil {
		s.filled[key] = &in
	}
	return s.filled[key]
}

// values returns everything that a launch is made of.
func (s *server) values() []value {
	values := append([]value{s.command, s.url, s.cwd}, s.args...)
	for _, p := range slices.Concat(s.env, s.headers) {
		values = append(values, p.value)
	}
	return append(values, s.signIn.clientSecret)
}

// input is what fills a hole: a setup field, a secret of the gateway, or one of the references below.
type input struct {
	catalog.Field
	// hint is what its name is made from.
	hint string
	// variable is the environment variable that the client took it from.
	variable string
	// doubtful is set for a $NAME that might as well be a password.
	doubtful bool
	// written is a folder or file as the list has it, and path is where that is on this machine, if it is there.
	written, path string
}

// These stand for what Fentaris fills in by itself.
var (
	dataFolder  = &input{hint: "path.data"}
	installed   = &input{hint: "the output of the server's installation"}
	npmLauncher = &input{hint: "the script that starts an npm package"}
)

func (in *input) isBuiltIn() bool { return in.Kind == "" }

func (in *input) isPath() bool {
	return in.Kind == catalog.FieldFolder || in.Kind == catalog.FieldFile
}

// hole marks an input's place in a value. No text that is read holds it.
const hole = "\x00"

// value is a text with holes, and the inputs that fill them, in order. A pattern can thus be matched across both.
type value struct {
	text   string
	inputs []*input
}

func plain(text string) value { return value{text: text} }

func (in *input) value() value { return value{hole, []*input{in}} }

func join(values ...value) value {
	var text strings.Builder
	var inputs []*input
	for _, v := range values {
		text.WriteString(v.text)
		inputs = append(inputs, v.inputs...)
	}
	return value{text.String(), inputs}
}

func (v value) slice(start, end int) value {
	if len(v.inputs) == 0 {
		return plain(v.text[start:end])
	}
	first := strings.Count(v.text[:start], hole)
	return value{v.text[start:end], v.inputs[first : first+strings.Count(v.text[start:end], hole)]}
}

func (v value) from(start int) value { return v.slice(start, len(v.text)) }

func (v value) cut(separator string) (before, after value, found bool) {
	at := strings.Index(v.text, separator)
	if at < 0 {
		return v, value{}, false
	}
	return v.slice(0, at), v.from(at + len(separator)), true
}

func (v value) split(separator string) (parts []value) {
	for found := true; found; {
		var part value
		part, v, found = v.cut(separator)
		parts = append(parts, part)
	}
	return parts
}

// fill returns the value with another in each hole.
func (v value) fill(with func(*input) value) value {
	var parts []value
	for i, text := range strings.Split(v.text, hole) {
		if i > 0 {
			parts = append(parts, with(v.inputs[i-1]))
		}
		parts = append(parts, plain(text))
	}
	return join(parts...)
}

// byDefault returns the text that the value has when no one is asked.
func (v value) byDefault() string {
	return v.fill(func(in *input) value {
		if in.Default != nil {
			return plain(*in.Default)
		}
		return in.value()
	}).text
}

// pairs are variables or headers.
type pairs []pair

type pair struct {
	name  string
	value value
}

func (p pairs) get(name string) (value, bool) {
	if at := slices.IndexFunc(p, func(p pair) bool { return p.name == name }); at >= 0 {
		return p[at].value, true
	}
	return value{}, false
}

func (p *pairs) set(name string, v value) {
	*p = append(slices.DeleteFunc(*p, func(p pair) bool { return p.name == name }), pair{name, v})
}

// fallBackTo sets a value unless there is one.
func (p *pairs) fallBackTo(name string, v value) {
	if _, ok := p.get(name); !ok {
		p.set(name, v)
	}
}

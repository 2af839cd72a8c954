package hclspec

import (
	"bytes"
	"regexp"
	"runtime"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"golang.org/x/sync/errgroup"
)

// HCL's parser recurses without a limit and holds all of a file's tokens at once. So a file is first lexed a window at
// a time, checked for depth, and cut between its top-level blocks into pieces that are parsed apart.
const (
	maxDepth = 100
	// maxOperators bounds the depth that needs no brackets, as in !!!!x or a+b+c.
	maxOperators = 1000
	// maxStringWork bounds a string's bytes times its pieces (lines, and each $ or %), which the parser joins one by one.
	maxStringWork = 200_000_000

	// A small window keeps the lexer's list of tokens from being copied as it grows.
	firstWindow    = 1 << 10
	maxBlockBytes  = 4 << 20
	maxBlockTokens = 1_000_000
)

const maxDigits = 400

// hugeExponent finds a number that would take long to write out, as using it for a key does.
var hugeExponent = regexp.MustCompile(`[eE][-+]?0*[1-9]\d{3}`)

// piece is some whole blocks of a file. It has no body if they could not be parsed.
type piece struct {
	body        *hclsyntax.Body
	diagnostics hcl.Diagnostics
}

// CheckSyntax reports the syntax errors of a file, without looking at what it means.
func CheckSyntax(file File) hcl.Diagnostics {
	var r reporter
	for _, piece := range parseFiles([]File{file}) {
		r.add(piece.diagnostics...)
	}
	return r.report()
}

func parseFiles(files []File) []*piece {
	var pieces []*piece
	var parsers errgroup.Group
	parsers.SetLimit(runtime.GOMAXPROCS(0))
	items := 0
	for _, file := range files {
		for start := hcl.InitialPos; start.Byte < len(file.Text) && items <= maxBlocks; {
			p := new(piece)
			pieces = append(pieces, p)
			cut, problem := nextCut(file, start)
			if items += cut.items; items > maxBlocks && problem == nil {
				problem = errorAt(hcl.Range{Filename: file.Name, Start: start, End: start},
					"Too many blocks", "A configuration may have 100,000 blocks.")
			}
			if problem != nil {
				p.diagnostics = hcl.Diagnostics{problem}
				break
			}
			from := start
			parsers.Go(func() error {
				p.parse(file, from, cut.end.Byte)
				return nil
			})
			start = cut.end
		}
	}
	_ = parsers.Wait() // They report through their pieces.
	return pieces
}

func (p *piece) parse(file File, start hcl.Pos, end int) {
	text := []byte(file.Text[start.Byte:end])
	if text[len(text)-1] != '\n' && bytes.Contains(text, []byte("<<")) {
		text = append(text, '\n') // A heredoc's closing word needs one.
	}
	parsed, diagnostics := hclsyntax.ParseConfig(text, file.Name, start)
	if !diagnostics.HasErrors() {
		p.body = parsed.Body.(*hclsyntax.Body)
	}
	// After a mistake the parser often trips again on the same line.
	line := 0
	for _, d := range diagnostics {
		if d.Subject != nil && d.Subject.Start.Line != line && len(p.diagnostics) < maxDiagnostics {
			if strings.HasPrefix(file.Text[min(d.Subject.Start.Byte, end):], "<<") {
				d.Summary, d.Detail = "Invalid start of a heredoc", "It is << or <<- and a word, with nothing after it on the line, not even a space."
			}
			p.diagnostics, line = append(p.diagnostics, d), d.Subject.Start.Line
		}
	}
}

// cut is the end of a piece, and how many top-level items the piece has.
type cut struct {
	end   hcl.Pos
	items int
}

func nextCut(file File, start hcl.Pos) (cut, *hcl.Diagnostic) {
	rest := file.Text[start.Byte:]
	here := hcl.Range{Filename: file.Name, Start: start, End: start}
	for size := firstWindow; ; size *= 4 {
		window := rest[:min(size, len(rest))]
		end := start.Byte + len(window)
		// Closing the last comment keeps the lexer from searching to the end for each unclosed one.
		tokens, _ := hclsyntax.LexConfig([]byte(window+"\n*/"), file.Name, start)
		var n nesting
		var last cut
		for i, token := range tokens {
			if token.Range.Start.Byte >= end {
				break
			}
			if token.Range.End.Byte > end {
				if len(window) == len(rest) && strings.HasPrefix(string(token.Bytes), "/*") {
					return cut{}, errorAt(token.Range, "Unclosed comment", "End it with */.")
				}
				break
			}
			if problem := n.step(token); problem != nil {
				return cut{}, problem
			}
			if len(n.open) == 0 && endsLine(token) {
				last = cut{token.Range.End, n.items}
			} else if i > maxBlockTokens {
				break
			}
		}
		switch {
		case len(window) == len(rest) && len(tokens) <= maxBlockTokens:
			return cut{hcl.Pos{Byte: end}, n.items}, nil
		case last.end.Byte > 0:
			return last, nil
		case size >= maxBlockBytes || len(tokens) > maxBlockTokens:
			return cut{}, errorAt(here, "The block is too large, or is never closed", "One block may hold 4 MiB and a million tokens.")
		}
	}
}

func endsLine(token hclsyntax.Token) bool {
	return token.Type == hclsyntax.TokenNewline || token.Type == hclsyntax.TokenComment && token.Bytes[len(token.Bytes)-1] == '\n'
}

// nesting follows how deep the parser would be at each token.
type nesting struct {
	open []level
	// operators counts those of the expressions that are still open, and items the top-level blocks.
	operators, items int
}

type level struct {
	closer hclsyntax.TokenType
	// outer is the count of operators when the level opened.
	outer int
	// lines is set where a line break ends an expression: in braces, unless they hold a `for`.
	lines, started bool
	// pieces and bytes measure the text of a string.
	pieces, bytes int64
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

func (n *nesting) step(token hclsyntax.Token) *hcl.Diagnostic {
	top := &level{lines: true, started: true}
	if len(n.open) > 0 {
		top = &n.open[len(n.open)-1]
	}
	if !top.started && token.Type != hclsyntax.TokenNewline && token.Type != hclsyntax.TokenComment {
		top.started, top.lines = true, top.lines && string(token.Bytes) != "for"
	}
	switch token.Type {
	case top.closer:
		n.operators, n.open = top.outer, n.open[:max(len(n.open)-1, 0)]
	case hclsyntax.TokenComma:
		n.operators = top.outer
	case hclsyntax.TokenNewline, hclsyntax.TokenComment:
		if top.lines && endsLine(token) {
			n.operators = top.outer
		}
	case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
		if top.pieces, top.bytes = top.pieces+1, top.bytes+int64(len(token.Bytes)); top.pieces*top.bytes > maxStringWork {
			return errorAt(token.Range, "The string is too long", "One string may have about 2,000 lines of 50 characters, where each $ or %% counts as a line.")
		}
	case hclsyntax.TokenNumberLit:
		if len(token.Bytes) > maxDigits || hugeExponent.Match(token.Bytes) {
			return errorAt(token.Range, "Number out of range", outOfRange)
		}
	case hclsyntax.TokenOBrack, hclsyntax.TokenTemplateControl: // Indexes and directives chain as operators do.
		n.operators++
		fallthrough
	case hclsyntax.TokenOBrace, hclsyntax.TokenOParen, hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc, hclsyntax.TokenTemplateInterp:
		if len(n.open) == 0 && token.Type == hclsyntax.TokenOBrace {
			n.items++
		}
		n.open = append(n.open, level{closer: closers[token.Type], outer: n.operators, lines: token.Type == hclsyntax.TokenOBrace})
	case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenPlus, hclsyntax.TokenStar, hclsyntax.TokenSlash,
		hclsyntax.TokenPercent, hclsyntax.TokenQuestion, hclsyntax.TokenAnd, hclsyntax.TokenOr, hclsyntax.TokenDot,
		hclsyntax.TokenEqualOp, hclsyntax.TokenNotEqual, hclsyntax.TokenLessThan, hclsyntax.TokenLessThanEq,
		hclsyntax.TokenGreaterThan, hclsyntax.TokenGreaterThanEq:
		n.operators++
	}
	switch {
	case len(n.open) > maxDepth:
		return errorAt(token.Range, "Nested too deeply", "Blocks, brackets and strings may nest %d deep. Is one left unclosed?", maxDepth)
	case n.operators > maxOperators:
		return errorAt(token.Range, "The expression is too long", "One expression may chain %d operators. Split it with locals.", maxOperators)
	}
	return nil
}

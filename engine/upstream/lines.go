package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/engine/budget"
)

// buffers holds room for the messages on their way in and out.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func getBuffer() *[]byte { return buffers.Get().(*[]byte) }

func putBuffer(buffer *[]byte) {
	const worthKeeping = 4 << 20
	if cap(*buffer) <= worthKeeping {
		*buffer = (*buffer)[:0]
		buffers.Put(buffer)
	}
}

// edgeBytes is how much is kept of each end of a line that is too long: enough to find a message's id.
const edgeBytes = 4096

// chunkBytes is the size of the pieces in which a long line is gathered, so that none is copied as it grows.
const chunkBytes = 2 << 20

// lineReader splits a stream into lines of bounded length.
type lineReader struct {
	source *bufio.Reader
	limit  int
	// admit is told how much of a line has arrived. After an error, the line is treated as too long.
	admit func(size int) error
}

func newLineReader(source io.Reader, bufferSize, limit int) lineReader {
	return lineReader{bufio.NewReaderSize(source, bufferSize), limit, func(int) error { return nil }}
}

// line is a line without its end, in bytes of its own. Of one that is too long, text is only the start and tail the end.
type line struct {
	text, tail []byte
	// lease covers the line, and refusal is set if it was too long for the room that there was.
	lease   *budget.Lease
	refusal error
}

func (l line) tooLong() bool { return l.tail != nil }

// next returns the next line. The last one needs no line end.
func (r lineReader) next() (line, error) {
	piece, err := r.source.ReadSlice('\n')
	if err != nil && len(piece) == 0 {
		return line{}, err
	}
	if !errors.Is(err, bufio.ErrBufferFull) && len(piece) <= r.limit && r.admit(len(piece)) == nil {
		return line{text: bytes.Clone(trimLineEnd(piece))}, nil
	}
	var gathered chunks
	for size := len(piece); ; size += len(piece) {
		gathered.add(piece)
		more := errors.Is(err, bufio.ErrBufferFull)
		refusal := r.admit(size)
		if refusal != nil || !more || size > r.limit+len("\r\n") {
			text := gathered.join()
			if whole := trimLineEnd(text); refusal == nil && !more && len(whole) <= r.limit {
				return line{text: whole}, nil
			}
			return r.skip(text, more, refusal), nil
		}
		piece, err = r.source.ReadSlice('\n')
	}
}

// skip reads what is left of a line that is not kept, and returns its two ends.
func (r lineReader) skip(start []byte, more bool, refusal error) line {
	head, tail := bytes.Clone(start[:min(len(trimLineEnd(start)), edgeBytes, r.limit)]), bytes.Clone(lastEdge(start))
	for more {
		piece, err := r.source.ReadSlice('\n')
		tail = append(tail, piece...)
		tail, more = append(tail[:0], lastEdge(tail)...), errors.Is(err, bufio.ErrBufferFull)
	}
	return line{text: head, tail: trimLineEnd(tail), refusal: refusal}
}

// chunks gathers bytes in pooled buffers.
type chunks []*[]byte

func (c *chunks) add(piece []byte) {
	if len(*c) == 0 {
		*c = append(*c, getBuffer())
	} else if len(*(*c)[len(*c)-1])+len(piece) > chunkBytes {
		next := getBuffer()
		*next, *c = slices.Grow(*next, chunkBytes), append(*c, next)
	}
	last := (*c)[len(*c)-1]
	*last = append(*last, piece...)
}

// readAll is io.ReadAll that allocates only what it returns.
func readAll(source io.Reader) ([]byte, error) {
	const each = chunkBytes - bytes.MinRead // A buffer that is left less room than that doubles.
	for gathered := (chunks{}); ; {
		chunk := getBuffer()
		buffer := bytes.NewBuffer(*chunk)
		count, err := buffer.ReadFrom(io.LimitReader(source, each))
		if *chunk, gathered = buffer.Bytes(), append(gathered, chunk); err != nil || count < each {
			return gathered.join(), err
		}
	}
}

// join returns a copy of the bytes, and gives the buffers back.
func (c chunks) join() []byte {
	parts := make([][]byte, len(c))
	for i, buffer := range c {
		parts[i] = *buffer
		defer putBuffer(buffer)
	}
	return bytes.Join(parts, nil)
}

func lastEdge(data []byte) []byte { return data[max(0, len(data)-edgeBytes):] }

func trimLineEnd(text []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r"))
}

func closeAll(closers ...io.Closer) {
	for _, closer := range closers {
		_ = closer.Close()
	}
}

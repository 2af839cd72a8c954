package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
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

// lineReader splits a stream into lines of bounded length.
type lineReader struct {
	source *bufio.Reader
	limit  int
}

func newLineReader(source io.Reader, bufferSize, limit int) lineReader {
	return lineReader{bufio.NewReaderSize(source, bufferSize), limit}
}

// line is a line without its end, in bytes of its own. Of one over the limit, text is only the start and tail the end.
type line struct{ text, tail []byte }

func (l line) tooLong() bool { return l.tail != nil }

// next returns the next line. The last one needs no line end.
func (r lineReader) next() (line, error) {
	piece, err := r.source.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) && len(piece) <= r.limit {
		if err != nil && len(piece) == 0 {
			return line{}, err
		}
		return line{text: bytes.Clone(trimLineEnd(piece))}, nil
	}
	buffer := getBuffer()
	defer putBuffer(buffer)
	var head []byte
	for {
		*buffer = append(*buffer, piece...)
		if head == nil && len(trimLineEnd(*buffer)) > r.limit {
			head = bytes.Clone((*buffer)[:min(edgeBytes, r.limit)])
		}
		if head != nil {
			*buffer = append((*buffer)[:0], lastEdge(*buffer)...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
		piece, err = r.source.ReadSlice('\n')
	}
	text := bytes.Clone(trimLineEnd(*buffer))
	if head != nil {
		return line{text: head, tail: text}, nil
	}
	return line{text: text}, nil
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

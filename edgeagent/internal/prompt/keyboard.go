package prompt

import "io"

// keyboard is what the editor reads. A wait for keys can be given up, and those that come later go to the next question.
type keyboard struct {
	in io.Reader
	// giveUp ends the present line when it is closed, and gaveUp is set once it has.
	giveUp <-chan struct{}
	gaveUp bool
	// pending is the read that is under way, or nil.
	pending chan pressed
}

type pressed struct {
	keys []byte
	err  error
}

func (k *keyboard) Read(keys []byte) (int, error) {
	const eraseAndEnter = "\x05\x15\r"
	if k.gaveUp {
		return 0, io.EOF // Half an escape sequence has swallowed those keys.
	}
	if k.pending == nil {
		pending, buffer := make(chan pressed, 1), make([]byte, (len(keys)+1)/2) // The read that takes them may have less room.
		k.pending = pending
		go func() {
			count, err := k.in.Read(buffer)
			pending <- pressed{buffer[:count], err}
		}()
	}
	select {
	case next := <-k.pending:
		k.pending = nil
		return copy(keys, next.keys), next.err
	case <-k.giveUp:
		k.gaveUp = true
		return copy(keys, eraseAndEnter), nil
	}
}

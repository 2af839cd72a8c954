package account

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
)

const (
	// partBytes fits an entry of any system keyring once it is base64: Windows takes 2,560 bytes, and macOS about 3,000.
	partBytes = 1800
	maxParts  = 128
)

// parts says where a value is in the credential store. A new value goes to the other of two slots, so that the old one
// stays whole until the record that names the new one is saved.
type parts struct {
	Slot  int `json:"slot"`
	Count int `json:"count"`
}

func (e entry) partName(slot, n int) string { return fmt.Sprintf("account-%s-%d-%d", e.name, slot, n) }

func (e entry) readParts(at parts) (value []byte, _ error) {
	for n := range min(at.Count, maxParts) {
		part, err := e.Credentials.Get(e.partName(at.Slot, n))
		if err != nil {
			return nil, err
		}
		value = append(value, part...)
	}
	return value, nil
}

func (e entry) writeParts(old parts, value []byte) (parts, error) {
	if len(value) > maxParts*partBytes {
		return old, fmt.Errorf("the tokens are over the limit of %d KiB", maxParts*partBytes>>10)
	}
	at := parts{Slot: 1 - old.Slot&1}
	for part := range slices.Chunk(value, partBytes) {
		if err := e.Credentials.Set(e.partName(at.Slot, at.Count), part); err != nil {
			return old, err
		}
		at.Count++
	}
	return at, nil
}

// emptySlot goes by what is there, which after a crash no record may know. It deletes from the end, to leave no gap.
func (e entry) emptySlot(slot int) error {
	count := 0
	for ; count < maxParts; count++ {
		if _, err := e.Credentials.Get(e.partName(slot, count)); errors.Is(err, adapter.ErrNoCredential) {
			break
		} else if err != nil {
			return err
		}
	}
	for n := count - 1; n >= 0; n-- {
		if err := e.Credentials.Delete(e.partName(slot, n)); err != nil {
			return err
		}
	}
	return nil
}

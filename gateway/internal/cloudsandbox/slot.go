package cloudsandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

const (
	// slotsFolder holds all that is kept for servers in the state folder, but their data. Managed gateways may share a
	// state folder, so each locks one slot in it. Names are short because programs put sockets in their TMPDIR.
	slotsFolder, tempsFolder, lockSuffix = "confined", "t", ".lock"
	maxSlots                             = 256
)

var (
	errStopping = errors.New("the gateway is stopping")
	errNoSlot   = fmt.Errorf("%d other gateways use its state folder, and FENTARIS_STATE_DIR gives each its own", maxSlots)
)

// Slot returns the folder that is this gateway's alone until Close. The first call claims it.
func (s *Sandbox) Slot() (string, error) {
	c, err := s.claim()
	if err != nil {
		return "", err
	}
	return c.slot, nil
}

// Claimed is closed once this gateway has a slot.
func (s *Sandbox) Claimed() <-chan struct{} { return s.claimed }

// claim takes the first free slot. Each tenant starts from its own, so that it finds its caches again whichever gateway
// comes first.
func (s *Sandbox) claim() (*caches, error) {
	first := int(sha256.Sum256([]byte(s.Current().Gateway.Tenant))[0])
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return nil, &fs.PathError{Op: "lock", Path: slotsFolder, Err: errStopping}
	case s.caches != nil:
		return s.caches, nil
	}
	if err := statefile.MarkPrivate(filepath.Join(s.StateDir, slotsFolder)); err != nil {
		return nil, err
	}
	for n := range maxSlots {
		slot := filepath.Join(s.StateDir, slotsFolder, fmt.Sprintf("%02x", (first+n)%maxSlots))
		unlock, err := statefile.TryLock(slot+lockSuffix, false)
		if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
			err = &fs.PathError{Op: "lock", Path: slot, Err: err}
		}
		if err != nil {
			return nil, err
		}
		if unlock != nil {
			c := openCaches(slot)
			s.caches, s.unlock = c, unlock
			s.running.Go(func() { c.run(s.ctx) })
			close(s.claimed)
			return c, nil
		}
	}
	return nil, &fs.PathError{Op: "lock", Path: slotsFolder, Err: errNoSlot}
}

// sweepSlots marks a slot as in use, and clears those beside it that no gateway holds: of what a crash left, and of
// everything once they have been idle for as long as a home may be. The lock files stay, or two could hold one slot.
func sweepSlots(ctx context.Context, own string, now time.Time) {
	_ = os.Chtimes(own+lockSuffix, time.Time{}, now) // At worst its caches go early.
	entries, _ := os.ReadDir(filepath.Dir(own))
	for _, entry := range entries {
		slot, isLock := strings.CutSuffix(filepath.Join(filepath.Dir(own), entry.Name()), lockSuffix)
		info, err := entry.Info()
		if !isLock || err != nil || slot == own || ctx.Err() != nil {
			continue
		}
		unwanted := filepath.Join(slot, tempsFolder)
		if now.Sub(info.ModTime()) > maxIdle {
			unwanted = slot
		}
		// A gateway that starts meanwhile passes a locked slot by, so it is locked only if there is work.
		if left, _ := os.ReadDir(unwanted); len(left) == 0 {
			continue
		}
		if unlock, _ := statefile.TryLock(slot+lockSuffix, false); unlock != nil {
			_ = statefile.RemoveTree(unwanted) // The next sweep tries again.
			unlock()
		}
	}
}

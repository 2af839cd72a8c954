package proxy

import (
	"context"
	"errors"
	"maps"

	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// canDoWithoutStore reports whether a session may go on in memory after this error, such as that of a full disk. Only
// a gateway that is alone may let it: among several, the store says which is the session's home.
func (p *Proxy) canDoWithoutStore(err error) bool {
	return errors.Is(err, records.ErrUnavailable) && !p.DB.Shared()
}

// changeUnsaved changes the record of a session that the store does not have yet, and reports whether it is one.
func (s *Session) changeUnsaved(change func(*sessionRecord)) bool {
	s.saving.Lock()
	defer s.saving.Unlock()
	held := s.unsaved.Load()
	if held == nil {
		return false
	}
	record := *held
	record.Bindings = maps.Clone(record.Bindings)
	change(&record)
	s.unsaved.Store(&record)
	return true
}

// save gives the store a session that began without it.
func (s *Session) save(ctx context.Context) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	record := s.unsaved.Load()
	if record == nil {
		return nil
	}
	err := s.proxy.directory.Put(ctx, s.key, *record)
	if err == nil {
		s.unsaved.Store(nil)
	}
	return err
}

// neverSave waits for a save that is under way, so that none can bring an ended session back.
func (s *Session) neverSave() {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.unsaved.Store(nil)
}

// unsavedRecords returns, by key, the records that wait for the store.
func (p *Proxy) unsavedRecords() map[string]sessionRecord {
	waiting := map[string]sessionRecord{}
	for _, s := range p.all() {
		if record := s.unsaved.Load(); record != nil {
			waiting[s.key] = *record
		}
	}
	return waiting
}

// allRecords returns, by key, the records of all sessions on all gateways.
func (p *Proxy) allRecords() map[string]sessionRecord {
	waiting := p.unsavedRecords() // first, so that one which is saved meanwhile is not missed
	all := maps.Collect(p.directory.All())
	maps.Copy(all, waiting)
	return all
}

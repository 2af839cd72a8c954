package store_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func storeHolding(t *testing.T, key string) store.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), t.TempDir(), "acme")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	_, err = s.Commit(t.Context(), store.Write{Kind: "k", Key: key, Value: []byte("\x00value")})
	entry := store.AuditEntry{Time: time.Now(), Action: store.ActionCall, Arguments: []byte(`{ "a": "<" }`)}
	if err := errors.Join(err, s.AppendAudit(t.Context(), []store.AuditEntry{entry})); err != nil {
		t.Fatal(err)
	}
	return s
}

func backupOf(t *testing.T, s store.Store) []byte {
	t.Helper()
	var file bytes.Buffer
	if info, err := store.WriteBackup(t.Context(), &file, s); err != nil || info.Records != 1 || info.AuditEntries != 1 {
		t.Fatalf("wrote %+v, error %v", info, err)
	}
	return file.Bytes()
}

func restore(t *testing.T, file []byte, s store.Store) error {
	backup, err := store.ReadBackup(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return backup.Restore(t.Context(), s)
}

func compressed(text string) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return file.Bytes()
}

func TestEachRestoreBringsBackTheBytesInALaterEpoch(t *testing.T) {
	file, target := backupOf(t, storeHolding(t, "\xffkey")), storeHolding(t, "replaced")
	last := time.Now().UnixMilli() - 1
	for range 2 {
		if err := restore(t, file, target); err != nil {
			t.Fatal(err)
		}
		at, err := target.Changes(t.Context(), 0, nil)
		if err != nil || at.Epoch <= last {
			t.Fatalf("epoch %d follows %d, error %v", at.Epoch, last, err)
		}
		last = at.Epoch
	}
	if all, _ := target.List(t.Context(), "k", ""); len(all) != 1 || all[0].Key != "\xffkey" || string(all[0].Value) != "\x00value" {
		t.Errorf("restored %+v", all)
	}
	var arguments []string
	for entry := range target.Audit(t.Context(), store.AuditQuery{}) {
		arguments = append(arguments, entry.Action+string(entry.Arguments))
	}
	if !slices.Equal(arguments, []string{`call{ "a": "<" }`, "restore"}) {
		t.Errorf("restored the arguments %q", arguments)
	}
}

func TestABadBackupChangesNothing(t *testing.T) {
	good, target := backupOf(t, storeHolding(t, "key")), storeHolding(t, "kept")
	flipped := bytes.Clone(good)
	flipped[len(flipped)-6] ^= 1
	for name, test := range map[string]struct {
		file []byte
		want string
	}{
		"empty":          {nil, "not a file that"},
		"text":           {[]byte("mcp \"files\" {}\n"), "not a file that"},
		"another gzip":   {compressed("{}\n"), "not a file that"},
		"newer":          {compressed(`{"format":"fentaris-backup","version":2}`), "upgrade Fentaris"},
		"another tenant": {compressed(`{"format":"fentaris-backup","version":1,"tenant":"other"}`), `tenant "other"`},
		"no end":         {compressed(`{"format":"fentaris-backup","version":1,"tenant":"acme"}`), "cut short"},
		"cut short":      {good[:len(good)-20], "cut short"},
		"a flipped bit":  {flipped, "damaged"},
	} {
		if err := restore(t, test.file, target); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
		if _, err := target.Get(t.Context(), "k", "kept"); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
}

// A backup is refused and changes nothing, or leaves a store that can be read and saved again.
func FuzzRestore(f *testing.F) {
	const header = `{"format":"fentaris-backup","version":1,"tenant":"acme","epoch":3}` + "\n"
	f.Add(header + `{"record":{"kind":"k","key":"YQ==","value":"Yg==","expires":"2126-01-01T00:00:00Z"}}
{"audit":{"id":1,"time":"2026-01-01T00:00:00Z","action":"call","count":2,"arguments":"eyJhIjoiXHVkODNkIn0="}}
{"end":true}`)
	f.Add(header + `{"audit":{"id":0,"time":"2026-01-01T00:00:00Z"}}` + "\n" + `{"end":true}`)
	f.Add(header + `{"audit":{"id":9223372036854775807}}` + "\n" + `{"end":true}`)
	f.Add(header + `{"audit":{"id":1,"time":"9999-12-31T23:59:59-23:00"}}` + "\n" + `{"end":true}`)
	f.Add(header + `{"record":{},"audit":{"id":1}}` + "\n" + `{"recrod":{}}` + "\n" + `{"end":true}`)
	f.Add(`{"format":"fentaris-backup","version":1,"tenant":"acme","epoch":9223372036854775807}` + "\n" + `{"end":true}`)
	s, err := sqlite.Open(f.Context(), f.TempDir(), "acme")
	if err != nil {
		f.Fatal(err)
	}
	defer s.Close()
	f.Fuzz(func(t *testing.T, text string) {
		backup, err := store.ReadBackup(bytes.NewReader(compressed(text)))
		if err != nil {
			return
		}
		before, _ := s.Changes(t.Context(), 0, nil)
		err = backup.Restore(t.Context(), s)
		after, _ := s.Changes(t.Context(), 0, nil)
		if err != nil {
			if after.Revision != before.Revision {
				t.Errorf("the store changed, though: %v", err)
			}
			return
		}
		again, err := store.WriteBackup(t.Context(), io.Discard, s)
		if err != nil || again.AuditEntries != backup.AuditEntries+1 || after.Epoch <= before.Epoch {
			t.Errorf("restored %+v in epoch %d after %d, and saved %+v, error %v", backup.BackupInfo, after.Epoch, before.Epoch, again, err)
		}
		for entry := range s.Audit(t.Context(), store.AuditQuery{}) {
			if _, err := json.Marshal(entry); err != nil {
				t.Error(err)
			}
		}
	})
}

package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

// scratch returns an empty store, and what removes it.
func scratch(ctx context.Context) (s store.Store, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	if err == nil {
		s, err = sqlite.Open(ctx, dir, "acme")
	}
	if err != nil {
		log.Fatal(err)
	}
	return s, func() { _, _ = s.Close(), os.RemoveAll(dir) }
}

// Of two writers who read the same revision, the second gets a conflict.
func ExampleStore() {
	ctx := context.Background()
	s, remove := scratch(ctx)
	defer remove()

	read, _ := s.Commit(ctx, store.Write{Kind: "lease", Key: "printer", If: store.Absent})
	for _, holder := range []string{"alice", "bob"} {
		_, err := s.Commit(ctx, store.Write{Kind: "lease", Key: "printer", Value: []byte(holder), If: read})
		fmt.Println(holder, "lost:", errors.Is(err, store.ErrConflict))
	}
	changes, err := s.Changes(ctx, read, []string{"lease"})
	fmt.Println(string(changes.Records[0].Value), err)
	// Output:
	// alice lost: false
	// bob lost: true
	// alice <nil>
}

// A backup moves a tenant from any adapter to any other.
func ExampleWriteBackup() {
	ctx := context.Background()
	from, removeFrom := scratch(ctx)
	defer removeFrom()
	to, removeTo := scratch(ctx)
	defer removeTo()
	_, _ = from.Commit(ctx, store.Write{Kind: "lease", Key: "printer", Value: []byte("alice")})

	var file bytes.Buffer
	if _, err := store.WriteBackup(ctx, &file, from); err != nil {
		fmt.Println(err)
	}
	backup, err := store.ReadBackup(&file)
	if err == nil {
		err = backup.Restore(ctx, to)
	}
	record, _ := to.Get(ctx, "lease", "printer")
	fmt.Println(string(record.Value), err)
	// Output: alice <nil>
}

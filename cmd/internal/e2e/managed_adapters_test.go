//go:build unix

package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/fentaris/fentaris-go/gateway/broker"
	"github.com/fentaris/fentaris-go/gateway/broker/nats"
	"github.com/fentaris/fentaris-go/gateway/store"
	"github.com/fentaris/fentaris-go/gateway/store/postgres"
	"github.com/fentaris/fentaris-go/gateway/store/storetest"
)

func (b backend) postgresKeepsTheContract(t *testing.T) {
	// Some servers have a stricter default than the store's locking expects.
	url := b.newDatabase(t) + "&default_transaction_isolation=serializable"
	storetest.Store(t, func(t *testing.T, tenant string) store.Store {
		s, err := postgres.Open(t.Context(), url, tenant)
		must(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return s
	})

	// The contract's own tests leave out the fields that came after it.
	s, err := postgres.Open(t.Context(), url, "clients")
	must(t, err)
	defer s.Close()
	must(t, s.AppendAudit(t.Context(), []store.AuditEntry{{Action: store.ActionCall, Client: "portal"}}))
	var client string
	for entry, err := range s.Audit(t.Context(), store.AuditQuery{}) {
		must(t, err)
		client += entry.Client
	}
	if client != "portal" {
		t.Errorf("the audit entry's client is %q", client)
	}
}

func (b backend) natsKeepsTheContract(t *testing.T) {
	storetest.Broker(t, func(t *testing.T, tenant string) broker.Broker {
		connected, err := nats.Open(b.brokerURL(), tenant)
		must(t, err)
		t.Cleanup(func() { _ = connected.Close() })
		return connected
	})
}

func (b backend) migratesOnceAndRefusesANewerFormat(t *testing.T) {
	url := b.newDatabase(t)
	var starts errgroup.Group
	for range 5 {
		starts.Go(func() error {
			s, err := postgres.Open(t.Context(), url, "default")
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	must(t, starts.Wait())
	var runs, tenants int
	if runSQL(t, url, "SELECT count(*) FROM fentaris_migrations WHERE version_id = 1", &runs); runs != 1 {
		t.Errorf("the first migration ran %d times", runs)
	}

	vanished, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer vanished.Close(t.Context())
	_, err = vanished.Exec(t.Context(), "SELECT pg_advisory_lock(x'66656e7461726973'::bigint)")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	s, err := postgres.Open(ctx, url, "default")
	if err != nil {
		t.Fatalf("a gateway that vanished with the migration lock holds up a start that migrates nothing: %v", err)
	}
	must(t, s.Close())

	runSQL(t, url, "INSERT INTO fentaris_migrations (version_id, is_applied) VALUES (999, true)")
	_, err = postgres.Open(t.Context(), url, "another")
	if runSQL(t, url, "SELECT count(*) FROM fentaris_tenants", &tenants); !errors.Is(err, store.ErrNewerFormat) || tenants != 1 {
		t.Errorf("got %v, and there are %d tenants", err, tenants)
	}
}

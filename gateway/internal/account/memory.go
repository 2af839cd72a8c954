package account

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/fentaris/fentaris-go/engine/oauthclient"
	"github.com/fentaris/fentaris-go/gateway/internal/encryption"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// memory is the oauthclient.Memory of one MCP.
type memory struct {
	*Service
	mcp, clientID string
}

// firstIssuer is the only provider that gets a configured client's secret, unless the configuration names one.
type firstIssuer struct {
	Issuer string `json:"issuer"`
}

// registration is the gateway's last at an MCP's provider. An account keeps its own copy of the one that it was made with.
type registration struct {
	Issuer      string          `json:"issuer"`
	RedirectURI string          `json:"redirect_uri"`
	Encrypted   encryption.Text `json:"encrypted"`
}

func (r *registration) aad(mcp string) []byte {
	return fmt.Appendf(nil, "client\x00%s\x00%s\x00%s", mcp, r.Issuer, r.RedirectURI)
}

func (m memory) FirstIssuer(ctx context.Context, found string) (string, error) {
	key := fmt.Sprintf("%s/%x", m.mcp, sha256.Sum256([]byte(m.clientID)))
	if err := m.issuers.Create(ctx, key, firstIssuer{found}); !errors.Is(err, records.ErrConflict) {
		return found, err
	}
	first, err := m.issuers.Get(ctx, key)
	return first.Issuer, err
}

func (m memory) Registration(ctx context.Context, issuer, redirectURI string) (*oauthclient.Client, error) {
	r, err := m.registrations.Get(ctx, m.mcp)
	if err != nil && !errors.Is(err, records.ErrNotFound) {
		return nil, err
	}
	if r.Issuer != issuer || r.RedirectURI != redirectURI {
		return nil, nil
	}
	client, _ := decrypt[oauthclient.Client](m.Keys, r.Encrypted, r.aad(m.mcp)) // After the loss of its key, a new one is made.
	return client, nil
}

func (m memory) Remember(ctx context.Context, issuer, redirectURI string, client *oauthclient.Client) (err error) {
	if client == nil {
		return m.registrations.Delete(ctx, m.mcp)
	}
	r := registration{Issuer: issuer, RedirectURI: redirectURI}
	if r.Encrypted, err = encrypt(m.Keys, client, r.aad(m.mcp)); err != nil {
		return err
	}
	return m.registrations.Put(ctx, m.mcp, r)
}

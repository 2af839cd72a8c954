package cloud

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/upstream"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/backend"
	"github.com/fentaris/fentaris-go/gateway/internal/proxy/manifest"
)

// family is what all the servers of one MCP have in common.
type family struct {
	outputLimit *upstream.OutputLimit
	copies      upstream.Copies
	// connect returns what is listed to people who have an account to connect.
	connect func() *manifest.Index

	// mu also guards the loans of each shared server.
	mu sync.Mutex
	// shared is the server that the next borrower gets, if its recipe is the same.
	shared *sharedServer
	// manifests finds, by digest, those that some person has been listed.
	manifests map[[sha256.Size]byte]weak.Pointer[upstream.Manifest]
}

// sharedServer is the one copy of an MCP whose isolation is shared. Its workload and its probe borrow it, so that
// neither starts a second. It is the upstream.Peer of all its borrowers.
type sharedServer struct {
	upstream.Server
	family *family
	digest string
	loans  map[*loan]struct{}
}

// loan is a shared server that ends when its last borrower closes it.
type loan struct {
	*sharedServer
	peer upstream.Peer
}

func (f *family) borrow(digest string, peer upstream.Peer, open func(upstream.Peer) upstream.Server) *loan {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shared == nil || f.shared.digest != digest {
		f.shared = &sharedServer{family: f, digest: digest, loans: map[*loan]struct{}{}}
		f.shared.Server = open(sharedPeer{f.shared}) // This starts nothing yet.
	}
	l := &loan{f.shared, peer}
	l.loans[l] = struct{}{}
	return l
}

func (l *loan) Close() error {
	if last := l.withdraw(true); last {
		return l.Server.Close()
	}
	return nil
}

// withdraw keeps further borrowers from a server that has no other, and reports whether it has none.
func (l *loan) withdraw(returning bool) (last bool) {
	l.family.mu.Lock()
	defer l.family.mu.Unlock()
	_, held := l.loans[l]
	if last = held && len(l.loans) == 1; last && l.family.shared == l.sharedServer {
		l.family.shared = nil
	}
	if returning {
		delete(l.loans, l)
	}
	return last
}

type sharedPeer struct{ *sharedServer }

func (p sharedPeer) Notify(method string, params jsontext.Value) {
	p.family.mu.Lock()
	loans := slices.Collect(maps.Keys(p.loans))
	p.family.mu.Unlock()
	for _, l := range loans {
		if l.peer != nil {
			l.peer.Notify(method, params)
		}
	}
}

func (sharedPeer) Ask(_ context.Context, method string, _ jsontext.Value) (upstream.Reply, error) {
	return backend.CannotAnswer(method), nil
}

package adapter

import (
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// Transport carries calls to workloads on devices. Without one, they travel over the device's WebSocket.
//
// A call reaches it only after policy, placement and the dispatch check. It must never repeat a call, and must mark
// one that may have arrived as indeterminate.
type Transport interface {
	// Workload returns the server for a route, without blocking. Session takes what belongs to no call. Link is the
	// same workload over the WebSocket, which costs nothing until it is called: wrap it, or leave it unused.
	Workload(route edgeproto.Route, session upstream.Peer, link upstream.Server) upstream.Server
}

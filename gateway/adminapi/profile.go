package adminapi

import (
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// TakeProfile profiles one gateway's process. It needs the admin role. While it works, the answer begins with blank
// lines, so that no load balancer takes the request for dead. A caller who goes away ends the profile.
const TakeProfile Route[ProfileRequest, Profile] = "profile"

// ProfileRequest says what to profile.
type ProfileRequest struct {
	// Kind is "cpu", which is the default, "heap", "allocs" or "goroutine".
	Kind string `json:"kind,omitzero"`
	// Duration is only for "cpu": 30 seconds by default, and at most 5 minutes.
	Duration catalog.Duration `json:"duration,omitzero"`
	// Gateway is an id from an earlier Profile. By default it is the gateway that gets the request.
	Gateway string `json:"gateway,omitzero"`
}

// Profile holds stacks and counts, and no values.
type Profile struct {
	Kind string `json:"kind"`
	// Gateway is the id of the one that was profiled, which a restart changes. Host is the name of its machine.
	Gateway string `json:"gateway"`
	Host    string `json:"host"`
	// OtherGateways has the ids of the rest of those that are running.
	OtherGateways []string  `json:"other_gateways"`
	Started       time.Time `json:"started"`
	// Duration is how long a CPU profile ran. It is less than was asked if CutShort is set: the gateway began to stop.
	Duration catalog.Duration `json:"duration,omitzero"`
	CutShort bool             `json:"cut_short,omitzero"`
	// Data is what `go tool pprof` reads.
	Data []byte `json:"data,omitzero"`
	// Error takes the place of all else if the profile failed after its status had been sent. Call returns it as its error.
	Error *Error `json:"error,omitzero"`
}

func (p Profile) lateError() *Error { return p.Error }

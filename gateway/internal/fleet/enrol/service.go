// Package enrol says which devices belong to the tenant: how one joins, by a code that someone approves or by a join
// token; how it then proves who it is; and how its record is edited and revoked. It knows nothing of connections.
package enrol

import (
	"context"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/observe"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Options are the parts that a Service works with.
type Options struct {
	DB      *records.DB
	Catalog interface{ Current() *live.Snapshot }
	// Standing is auth.Service.Standing.
	Standing func(user, credential string, decided time.Time) (catalog.Role, error)
	Blocked  func(user string) bool
	Observer *observe.Observer
	Audit    func(who auth.Principal, action, device, detail string)
}

// Service enrols devices.
type Service struct {
	*Directory
	options Options
	// names maps the folded name of each device that is not revoked to its id, and so keeps names unique.
	names       *records.Table[string]
	credentials *records.Table[credentials]
	requests    *records.Table[joinRequest]
	joinTokens  *records.Table[joinToken]
	guesses     *records.Table[guesses]
	// revocations says when each key was revoked, and outlasts its device's record.
	revocations *records.Table[time.Time]
	nonces      nonceKey
	// enrolling is held for an enrolment, so that the users of one join token queue and do not collide.
	enrolling chan struct{}
}

// Open loads the devices.
func Open(ctx context.Context, options Options) (*Service, error) {
	db := options.DB
	devices, err := records.NewCache[Device](ctx, db, "device")
	if err != nil {
		return nil, err
	}
	nonces, err := loadNonceKey(ctx, records.NewTable[[]byte](db, "fleet_secret"))
	return &Service{
		Directory: newDirectory(devices), options: options, nonces: nonces, enrolling: make(chan struct{}, 1),
		names:       records.NewTable[string](db, "device_name"),
		credentials: records.NewTable[credentials](db, "device_credentials"),
		requests:    records.NewTable[joinRequest](db, "device_applicant"),
		joinTokens:  records.NewTable[joinToken](db, "join_token"),
		guesses:     records.NewTable[guesses](db, "device_code_guesses"),
		revocations: records.NewTable[time.Time](db, "device_revocation"),
	}, err
}

func (s *Service) catalog() *catalog.Catalog { return s.options.Catalog.Current().Catalog }

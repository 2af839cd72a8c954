package admin

import (
	"context"
	"slices"

	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/govern"
)

const (
	// A page has queueRoom open calls. Beyond that, and up to maxOpen, each caller still gets fairShare that the asker
	// can approve, so that no one's flood hides another's call.
	queueRoom, maxOpen, fairShare = 20, 60, 2
	// maxQueueBytes of arguments end the calls that one look at the queue adds.
	maxQueueBytes = 512 << 10
)

// QueueQuery asks how some calls stand, and for more to show beside them.
type QueueQuery struct {
	Shown []string
	// With Alone, no call is added but Only.
	Alone bool
	Only  string
}

// Queue is the calls that wait for the asker.
type Queue struct {
	// Added have their arguments. Standings has those of them and of the Shown, unless they are forgotten. Unless it is
	// Complete, a gateway that did not answer may know of the others.
	Added     []adminapi.Approval
	Standings map[string]govern.Standing
	Complete  bool
	// Waiting counts all, and Later has those that are neither shown nor added.
	Waiting int
	Later   []govern.Queued
}

func (s *Server) readQueue(ctx context.Context, who auth.Principal, query QueueQuery) (Queue, error) {
	approver := s.approver(who, "")
	waiting, ids := s.Gate.Queue(approver), slices.Clone(query.Shown)
	var wanted []govern.Queued
	if !query.Alone {
		wanted = pick(waiting, query.Shown)
	} else if query.Only != "" {
		wanted, ids = []govern.Queued{{ID: query.Only}}, append(ids, query.Only)
	}
	q, size := Queue{Waiting: len(waiting)}, 0
	for call := range s.Gate.Read(ctx, approver, wanted) {
		q.Added, ids, size = append(q.Added, call), append(ids, call.ID), size+len(call.Arguments)
		if size >= maxQueueBytes {
			break
		}
	}
	q.Standings, q.Complete = s.Gate.Standings(ctx, approver, ids)
	q.Later = slices.DeleteFunc(waiting, func(call govern.Queued) bool { return slices.Contains(ids, call.ID) })
	return q, nil
}

// pick returns the calls to add to a page, oldest first. Those that its reader can approve get the room first.
func pick(waiting []govern.Queued, shown []string) []govern.Queued {
	open, approvable, picked := map[string]bool{}, map[string]int{}, map[string]bool{}
	take := func(wanted func(govern.Queued) bool) {
		for _, call := range waiting {
			if open[call.ID] || !wanted(call) {
				continue
			}
			open[call.ID], picked[call.ID] = true, !slices.Contains(shown, call.ID)
			if call.CanApprove {
				approvable[call.User]++
			}
		}
	}
	take(func(call govern.Queued) bool { return slices.Contains(shown, call.ID) })
	take(func(call govern.Queued) bool {
		return call.CanApprove && approvable[call.User] < fairShare && len(open) < maxOpen
	})
	take(func(call govern.Queued) bool { return call.CanApprove && len(open) < queueRoom })
	take(func(govern.Queued) bool { return len(open) < queueRoom })
	return slices.DeleteFunc(slices.Clone(waiting), func(call govern.Queued) bool { return !picked[call.ID] })
}

// CountWaiting is the Waiting of a Queue. It does no I/O, since every page shows it.
func (s *Server) CountWaiting(who auth.Principal) int {
	if users.admit(who) != nil {
		return 0
	}
	return len(s.Gate.Queue(s.approver(who, "")))
}

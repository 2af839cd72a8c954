package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adapter"
	"github.com/fentaris/fentaris-go/gateway/internal/fleet"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

const (
	defaultSelectionLife = 15 * time.Minute
	maxSelectionLife     = 24 * time.Hour
)

type selectInput struct {
	Device   *reference `json:"device"`
	Selector *selector  `json:"selector"`
	Target   string     `json:"target"`
	TTLMs    *int64     `json:"ttlMs"`
}

type selectOutput struct {
	Device    reference `json:"device"`
	Target    string    `json:"target"`
	ExpiresAt time.Time `json:"expiresAt"`
}

func (r request) selectDevice(ctx context.Context, in selectInput) (out selectOutput, err error) {
	life, err := within("ttlMs", in.TTLMs, defaultSelectionLife.Milliseconds(), maxSelectionLife.Milliseconds())
	if err != nil {
		return out, err
	}
	if (in.Device == nil) == (in.Selector == nil) {
		return out, invalid("device", "or `selector` is required, and not both")
	}
	target, err := r.targetFor(in.Target)
	if err != nil {
		return out, err
	}
	device, err := r.deviceFor(in, target)
	if err != nil {
		return out, err
	}
	expires := time.Now().Add(time.Duration(life) * time.Millisecond).UTC().Truncate(time.Millisecond)
	err = r.Select(target, expires, func() error {
		key := adapter.SelectionKey{Session: r.Session, User: r.Subject.ID, Target: target}
		return r.noteSelections(r.Selections.Save(ctx, key, adapter.Selection{DeviceID: device.ID, ExpiresAt: expires}))
	})
	if err == nil {
		r.Observer.Detail("selection.saved", slog.String("user", r.Subject.ID), slog.String("target", target), slog.String("device", device.Name))
	}
	return selectOutput{referenceTo(device), target, expires}, err
}

// targetFor returns the target that was asked for, the default one, or the only one that the caller has.
func (r request) targetFor(asked string) (string, error) {
	var choices []string
	for _, mcp := range r.Rights.MCPs() {
		choices = append(choices, r.Snapshot.Placement.Choices(r.Subject, mcp)...)
	}
	slices.Sort(choices)
	choices = slices.DeleteFunc(slices.Compact(choices), func(target string) bool { return target == catalog.Cloud })
	switch target := cmp.Or(asked, r.Snapshot.Catalog.EdgeControl.DefaultTarget); {
	case slices.Contains(choices, target):
		return target, nil
	case target == "" && len(choices) == 1:
		return choices[0], nil
	case target == "" && len(choices) > 1:
		return "", invalid("target", "is required: give one of %q", choices)
	default:
		return "", fault.New(fault.UnauthorizedTarget, "you may not select a device for the target %.100q: your targets on devices are %q.", target, choices)
	}
}

func (r request) deviceFor(in selectInput, target string) (fleet.Device, error) {
	eligible := func(device fleet.Device) bool {
		return r.Snapshot.Placement.IsEligible(r.Subject, target, device.Device)
	}
	if in.Selector != nil {
		matches, err := r.choose(*in.Selector, eligible)
		if err != nil {
			return fleet.Device{}, err
		}
		return matches[0], nil
	}
	device, err := r.resolve("device.name", *in.Device)
	details := fault.Details{Target: target, Device: device.Name}
	switch {
	case err != nil:
	case !eligible(device):
		err = fault.New(fault.UnauthorizedTarget, "%q is not a device of the target %q: choose another device, or give `target`.", device.Name, target).With(details)
	case device.Status != fleet.Online:
		err = fault.New(fault.Unavailable, "%q is %s: choose another, or have its owner run `fentaris edge run`.", device.Name, device.Status).With(details)
	}
	return device, err
}

// Selected implements pipeline.Provider.
func (p *Provider) Selected(ctx context.Context, session, user, target string) (string, error) {
	selection, err := p.Selections.Load(ctx, adapter.SelectionKey{Session: session, User: user, Target: target})
	if err = p.noteSelections(err); err != nil || !time.Now().Before(selection.ExpiresAt) {
		return "", err
	}
	return selection.DeviceID, nil
}

// noteSelections keeps the outcome of using the store for the health check, and words a failure for the caller.
func (p *Provider) noteSelections(err error) error {
	if !errors.Is(err, context.Canceled) {
		p.selectionsFailing.Store(err != nil)
	}
	if err == nil {
		return nil
	}
	p.Observer.Warn("selection.store_failed", slog.Any("error", err))
	return fault.New(fault.Unavailable, "the gateway cannot reach its store of selections: try again shortly.")
}

type storedSelection struct{ adapter.Selection }

// Expiry implements records.Expiring.
func (s storedSelection) Expiry() time.Time { return s.ExpiresAt }

// storedSelections is the default adapter.SelectionStore.
type storedSelections struct {
	table *records.Table[storedSelection]
}

func recordKey(key adapter.SelectionKey) string {
	return fmt.Sprintf("%q %q %q", key.Session, key.User, key.Target)
}

func (s storedSelections) Save(ctx context.Context, key adapter.SelectionKey, selection adapter.Selection) error {
	return s.table.Put(ctx, recordKey(key), storedSelection{selection})
}

func (s storedSelections) Load(ctx context.Context, key adapter.SelectionKey) (adapter.Selection, error) {
	stored, err := s.table.Get(ctx, recordKey(key))
	if errors.Is(err, records.ErrNotFound) {
		err = nil
	}
	return stored.Selection, err
}

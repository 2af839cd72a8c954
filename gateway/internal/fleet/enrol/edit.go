package enrol

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// ErrNoSuchDevice is the same for a device that is unknown and one that is someone else's.
func ErrNoSuchDevice(name string) error {
	return fault.New(fault.UnauthorizedTarget, "there is no device named %.70q among yours: see `fentaris edge list`.", name)
}

// Manageable returns the enrolled device with a name, if the caller owns it or is an admin.
func (s *Service) Manageable(ctx context.Context, who auth.Principal, name string) (*Device, error) {
	if err := s.options.DB.Sync(ctx); err != nil {
		return nil, err
	}
	device := s.Named(name)
	if device == nil || (!who.IsAdmin() && (!who.ActsAsUser() || who.User == "" || device.Owner != who.User)) {
		return nil, ErrNoSuchDevice(name)
	}
	return device, nil
}

// applyEdit changes the fields that are set. With ExpectedVersion, it applies only to that inventory version.
func applyEdit(before Device, edit adminapi.DeviceUpdate) (Device, error) {
	if edit.ExpectedVersion != nil && *edit.ExpectedVersion != before.Version {
		return before, fault.New(fault.InventoryConflict, "%q is at inventory version %d, not %d: look at it again with `fentaris edge get`.",
			before.Name, before.Version, *edit.ExpectedVersion).With(fault.Details{Device: before.Name})
	}
	after := before
	if edit.NewName != nil {
		after.Name = *edit.NewName
	}
	if edit.Description != nil {
		after.Description = *edit.Description
	}
	if edit.Tags != nil {
		after.Tags = sortedSet(*edit.Tags)
	}
	if edit.Pools != nil {
		after.Pools = sortedSet(*edit.Pools)
	}
	if after.Owner == "" && len(after.Pools) == 0 {
		return before, fault.New(fault.InputInvalid, "a device with no owner needs a pool: name one, or revoke the device.").With(fault.Details{Field: "pool"})
	}
	if !reflect.DeepEqual(before, after) {
		after.Version++
	}
	return after, after.Validate()
}

// Update edits a device's record.
func (s *Service) Update(ctx context.Context, who auth.Principal, edit adminapi.DeviceUpdate) (*Device, error) {
	device, err := s.Manageable(ctx, who, edit.Name)
	if err == nil && edit.Pools != nil {
		_, err = s.checkPools(who, *edit.Pools)
	}
	if err != nil {
		return nil, err
	}
	after, err := s.rewrite(ctx, device, func(next *Device) (also []records.Write, err error) {
		oldKey := Fold(next.Name)
		*next, err = applyEdit(*next, edit)
		if err != nil || Fold(next.Name) == oldKey {
			return nil, err
		}
		if _, err := s.names.Get(ctx, Fold(next.Name)); err == nil {
			return nil, fault.New(fault.NameConflict, "%s", errNameTaken(next.Name).Message)
		}
		return []records.Write{s.names.Deleting(oldKey), s.names.Creating(Fold(next.Name), device.ID)}, nil
	})
	if err != nil {
		return nil, err
	}
	s.options.Audit(who, "device.update", after.Name, fmt.Sprintf("was %q; now %s, tags %q", edit.Name, after.describe(), after.Tags))
	return after, nil
}

// SetDefault makes a device the one that user_default_device() gives its owner, unless their user block names another.
func (s *Service) SetDefault(ctx context.Context, who auth.Principal, name string) (*Device, error) {
	device, err := s.Manageable(ctx, who, name)
	if err != nil {
		return nil, err
	}
	owner := device.Owner
	if owner == "" {
		return nil, fault.New(fault.InputInvalid, "%q has no owner, so it is no one's default.", device.Name)
	}
	declared := s.Named(s.catalog().Users[owner].DefaultDevice)
	if declared != nil && declared.ID != device.ID && declared.Owner == owner {
		return nil, fmt.Errorf("the configuration makes %q the default of %s: change default_device in their user block", declared.Name, owner)
	}
	after, err := s.rewrite(ctx, device, func(next *Device) (also []records.Write, _ error) {
		next.Default = true
		for _, other := range s.OwnedBy(owner) {
			if other.ID != device.ID && other.Default {
				row, err := s.records.Row(ctx, other.ID)
				if err != nil {
					return nil, err
				}
				row.Value.Default = false
				also = append(also, s.records.Putting(row.Key, row.Value).At(row.Revision))
			}
		}
		return also, nil
	})
	if err != nil {
		return nil, err
	}
	s.options.Audit(who, "device.default", device.Name, "for "+owner)
	return after, nil
}

// Revoke ends an enrolment for good and frees its name, in one commit with the caller's own writes. It returns
// ErrRevoked if that has been done.
func (s *Service) Revoke(ctx context.Context, who auth.Principal, device *Device, also ...records.Write) error {
	_, err := s.rewrite(ctx, device, func(next *Device) ([]records.Write, error) {
		next.RevokedAt, next.Default, next.Version = time.Now().UTC(), false, next.Version+1
		return append(also, s.names.Deleting(Fold(next.Name)), s.credentials.Deleting(device.ID), s.revocations.Putting(device.ID, next.RevokedAt)), nil
	})
	if err == nil {
		s.options.Audit(who, "device.revoke", device.Name, "")
	}
	return err
}

// rewrite changes an enrolment by compare-and-set, together with the writes that change returns. A device that has
// been revoked gives ErrRevoked.
func (s *Service) rewrite(ctx context.Context, device *Device, change func(*Device) ([]records.Write, error)) (*Device, error) {
	err := records.Retry(ctx, func() error {
		row, err := s.records.Row(ctx, device.ID)
		if err != nil {
			return err
		}
		if row.Value.Revoked() {
			return ErrRevoked
		}
		also, err := change(&row.Value)
		if err != nil {
			return err
		}
		return s.options.DB.Commit(ctx, append(also, s.records.Putting(device.ID, row.Value).At(row.Revision))...)
	})
	return cmp.Or(s.Get(device.ID), device), err
}

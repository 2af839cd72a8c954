package enrol

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/placement"
	"github.com/fentaris/fentaris-go/engine/policy"
	"github.com/fentaris/fentaris-go/gateway/internal/live"
	"github.com/fentaris/fentaris-go/gateway/internal/records"
)

// Directory indexes the enrolled devices in memory. Only Get gives revoked ones.
type Directory struct {
	records *records.Cache[Device]

	mu              sync.RWMutex
	byID, byName    map[string]*Device
	byOwner, byPool index
	listener        func(id string)
}

type index map[string]map[*Device]bool

func (x index) set(key string, device *Device, member bool) {
	if !member {
		delete(x[key], device)
		if len(x[key]) == 0 {
			delete(x, key)
		}
		return
	}
	if x[key] == nil {
		x[key] = map[*Device]bool{}
	}
	x[key][device] = true
}

func newDirectory(cache *records.Cache[Device]) *Directory {
	d := &Directory{records: cache, byID: map[string]*Device{}, byName: map[string]*Device{}, byOwner: index{}, byPool: index{}, listener: func(string) {}}
	cache.OnChange(func(id string, _, _ *Device) { d.refresh(id) })
	for id := range cache.All() {
		d.refresh(id)
	}
	return d
}

// Follow sets the one listener. It hears of each device now, and of each change before the write that made it returns.
func (d *Directory) Follow(listener func(id string)) {
	d.mu.Lock()
	d.listener = listener
	ids := slices.Collect(maps.Keys(d.byID))
	d.mu.Unlock()
	for _, id := range ids {
		listener(id)
	}
}

// Get returns a device by its id, or nil.
func (d *Directory) Get(id string) *Device {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.byID[id]
}

// Named returns the device with this name, whatever its letter case, or nil.
func (d *Directory) Named(name string) *Device {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.byName[Fold(name)]
}

// OwnedBy returns a user's own devices.
func (d *Directory) OwnedBy(user string) []*Device {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.Collect(maps.Keys(d.byOwner[user]))
}

// Usable returns the devices that the subject may use, online or not, in order of id.
func (d *Directory) Usable(snapshot *live.Snapshot, subject catalog.Subject) []placement.Device {
	var devices []placement.Device
	add := func(members map[*Device]bool) {
		for member := range members {
			if device := member.Identity(); snapshot.Placement.MayUse(subject, device) {
				devices = append(devices, device)
			}
		}
	}
	d.mu.RLock()
	add(d.byOwner[subject.ID])
	for pool, members := range d.byPool {
		if policy.Includes(snapshot.Catalog.Pools[pool], subject) {
			add(members)
		}
	}
	d.mu.RUnlock()
	slices.SortFunc(devices, func(a, b placement.Device) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(devices, func(a, b placement.Device) bool { return a.ID == b.ID })
}

// refresh reads the cache afresh, so that the first load and the cache's listener may run in any order.
func (d *Directory) refresh(id string) {
	d.mu.Lock()
	device, found := d.records.Lookup(id)
	device.ID, device.limiter = id, rate.NewLimiter(5, 50)
	if old := d.byID[id]; old != nil {
		device.limiter = old.limiter
		d.file(old, false)
		delete(d.byID, id)
	}
	if found {
		d.byID[id] = &device
		d.file(&device, !device.Revoked())
	}
	listener := d.listener
	d.mu.Unlock()
	listener(id)
}

func (d *Directory) file(device *Device, member bool) {
	if name := Fold(device.Name); member {
		d.byName[name] = device
	} else if d.byName[name] == device {
		delete(d.byName, name)
	}
	if device.Owner != "" {
		d.byOwner.set(device.Owner, device, member)
	}
	for _, pool := range device.Pools {
		d.byPool.set(pool, device, member)
	}
}

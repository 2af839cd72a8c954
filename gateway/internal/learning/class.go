package learning

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/fentaris/fentaris-go/gateway/internal/auth"
	"github.com/fentaris/fentaris-go/gateway/internal/search"
)

// maxTeachers bounds the people who teach one toolset. Past it, only those who have taught before still do.
const maxTeachers = 2000

// draft is what a person has taught on this gateway, and that is not saved yet.
type draft struct {
	who auth.Principal
	Change
}

func (d *draft) applyTo(lessons *search.Lessons) {
	lessons.Add(&d.taught)
	lessons.Subtract(&d.retracted)
}

// class is one toolset's teachers, and the memory that follows their stored lessons and their drafts.
type class struct {
	toolset string
	// stored returns a person's lessons as a new value, or nil.
	stored func(user string) *search.Lessons
	memory search.Memory
	// applying puts the updates of the memory in order.
	applying sync.Mutex

	mu sync.Mutex
	// drafts wait to be saved, and saving is the one that is on its way.
	drafts map[string]draft
	saving draft
	// teachers has everyone with lessons, and is true for those whose part of the memory is out of date. Queue has
	// those in order, and others who have been seen to meanwhile.
	teachers map[string]bool
	queue    []string
	full     bool
}

func newClass(toolset string, stored func(user string) *search.Lessons) *class {
	return &class{toolset: toolset, stored: stored, drafts: map[string]draft{}, teachers: map[string]bool{}}
}

func (c *class) outdate(user string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueue(user)
}

// enqueue needs the lock.
func (c *class) enqueue(user string) {
	if !c.teachers[user] {
		c.teachers[user], c.queue = true, append(c.queue, user)
	}
}

func (c *class) has(user string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, teaches := c.teachers[user]
	return teaches
}

// add reports whether this is the first draft for which there is no room.
func (c *class) add(d draft) (nowFull bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, teaches := c.teachers[d.who.User]; !teaches {
		wasFull := c.full
		if c.full = len(c.teachers) >= maxTeachers; c.full {
			return !wasFull
		}
	}
	c.join(c.drafts[d.who.User], d)
	return false
}

// settle ends what take began. Keep is for a draft that could not be saved yet.
func (c *class) settle(keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.enqueue(c.saving.who.User); keep {
		c.join(c.saving, c.drafts[c.saving.who.User])
	}
	c.saving = draft{}
}

// join needs the lock. Either draft may be empty.
func (c *class) join(older, newer draft) {
	older.taught.Add(&newer.taught)
	older.retracted.Add(&newer.retracted)
	who := cmp.Or(newer.who, older.who)
	c.drafts[who.User] = draft{who, older.Change}
	c.enqueue(who.User)
}

func (c *class) drafters() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.drafts))
}

// take returns a person's draft, which counts until settle.
func (c *class) take(user string) draft {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saving = c.drafts[user]
	c.saving.who.User = user
	delete(c.drafts, user)
	return c.saving
}

// applyNext applies whoever has waited longest, and reports whether there was anyone.
func (c *class) applyNext() bool {
	c.mu.Lock()
	if len(c.queue) == 0 {
		c.mu.Unlock()
		return false
	}
	user := c.queue[0]
	c.queue = c.queue[1:]
	c.mu.Unlock()
	c.apply(user)
	return true
}

// apply brings a person's part of the memory up to date.
func (c *class) apply(user string) {
	c.applying.Lock()
	defer c.applying.Unlock()
	c.mu.Lock()
	stale, unsaved := c.teachers[user], []draft{c.saving, c.drafts[user]}
	if stale {
		c.teachers[user] = false
	}
	c.mu.Unlock()
	if !stale {
		return
	}
	lessons := c.stored(user)
	for _, d := range unsaved { // One that has just been stored counts twice, until it is settled.
		if d.who.User == user {
			lessons = cmp.Or(lessons, &search.Lessons{})
			d.applyTo(lessons)
		}
	}
	if c.memory.Set(user, lessons); lessons == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.teachers[user] {
			delete(c.teachers, user)
		}
	}
}

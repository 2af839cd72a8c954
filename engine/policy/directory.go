package policy

import (
	"iter"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Directory holds the users who are known: those that a catalog names, and those whose claims are stored.
type Directory struct {
	subjects map[string]catalog.Subject
	users    []string
	members  map[string][]string
}

// Directory lists the known users. Claims holds each user's stored claims, and may be nil.
func (s *Set) Directory(claims map[string][]string) *Directory {
	d := &Directory{subjects: make(map[string]catalog.Subject, len(s.memberOf)), members: map[string][]string{}}
	add := func(users iter.Seq[string]) {
		for user := range users {
			if _, known := d.subjects[user]; !known {
				d.subjects[user] = s.Subject(user, claims[user])
			}
		}
	}
	add(maps.Keys(s.memberOf))
	add(maps.Keys(claims))
	add(maps.Keys(s.byUser))
	add(maps.Keys(s.catalog.Users))
	for _, pool := range s.catalog.Pools {
		add(slices.Values(pool.Users))
	}
	for _, placement := range s.catalog.Placements {
		if placement.Scope == catalog.ScopeUser {
			add(slices.Values([]string{placement.Name}))
		}
	}
	d.users = slices.Sorted(maps.Keys(d.subjects))
	for _, user := range d.users {
		for _, group := range d.subjects[user].Groups {
			d.members[group] = append(d.members[group], user)
		}
	}
	return d
}

// Users returns the known users, sorted. The caller must not change the list.
func (d *Directory) Users() []string { return d.users }

// Members returns the known users of a group, sorted. The caller must not change the list.
func (d *Directory) Members(group string) []string { return d.members[group] }

// Subject returns a user with their groups. One who is not known is in none.
func (d *Directory) Subject(user string) catalog.Subject {
	return catalog.Subject{ID: user, Groups: d.subjects[user].Groups}
}

// In yields the subjects of an audience, perhaps more than once. Everyone begins with a subject that has no ID and
// no group, and stands for all who are not known.
func (d *Directory) In(audience catalog.Audience) iter.Seq[catalog.Subject] {
	return func(yield func(catalog.Subject) bool) {
		all := func(users []string) bool {
			return !slices.ContainsFunc(users, func(user string) bool { return !yield(d.Subject(user)) })
		}
		if audience.Everyone {
			_ = yield(catalog.Subject{}) && all(d.users)
			return
		}
		_ = all(audience.Users) && !slices.ContainsFunc(audience.Groups, func(group string) bool { return !all(d.members[group]) })
	}
}

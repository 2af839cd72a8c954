package records

import (
	"iter"
	"maps"
	"slices"
	"sync"
)

// Index finds the records of a cache by something other than their key, such as their owner.
type Index[T any] struct {
	cache *Cache[T]
	mu    sync.Mutex
	keys  map[string]map[string]bool
}

// NewIndex follows a cache. What by returns for a record must never change.
func NewIndex[T any](cache *Cache[T], by func(T) string) *Index[T] {
	index := &Index[T]{cache: cache, keys: map[string]map[string]bool{}}
	note := func(key string, before, after *T) {
		index.mu.Lock()
		defer index.mu.Unlock()
		if after != nil {
			if index.keys[by(*after)] == nil {
				index.keys[by(*after)] = map[string]bool{}
			}
			index.keys[by(*after)][key] = true
		} else if delete(index.keys[by(*before)], key); len(index.keys[by(*before)]) == 0 {
			delete(index.keys, by(*before))
		}
	}
	cache.OnChange(note)
	for key, value := range cache.All() {
		note(key, nil, &value)
	}
	return index
}

// Of goes through the records that have a value, or through all if that is empty, in no order.
func (i *Index[T]) Of(value string) iter.Seq2[string, T] {
	if value == "" {
		return i.cache.All()
	}
	return func(yield func(string, T) bool) {
		i.mu.Lock()
		keys := slices.Collect(maps.Keys(i.keys[value]))
		i.mu.Unlock()
		for _, key := range keys {
			if record, found := i.cache.Lookup(key); found && !yield(key, record) {
				return
			}
		}
	}
}

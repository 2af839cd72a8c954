package glob

import "slices"

// Index holds a value for each pattern, and finds those that match a name without trying them all. The zero value
// is empty.
type Index[T any] struct {
	literal      map[string]*T
	starred      map[string]*T
	heads, tails affixes
}

// affixes files patterns under the literal text at one of their ends.
type affixes struct {
	patterns map[string][]string
	lengths  []int
}

func (a *affixes) add(affix, pattern string) {
	if a.patterns == nil {
		a.patterns = map[string][]string{}
	}
	a.patterns[affix] = append(a.patterns[affix], pattern)
	if at, found := slices.BinarySearch(a.lengths, len(affix)); !found {
		a.lengths = slices.Insert(a.lengths, at, len(affix))
	}
}

// At returns the pattern's value, adding a zero one if need be.
func (x *Index[T]) At(pattern string) *T {
	values := &x.starred
	if IsLiteral(pattern) {
		values = &x.literal
	}
	if value := (*values)[pattern]; value != nil {
		return value
	}
	if *values == nil {
		*values = map[string]*T{}
	}
	value := new(T)
	(*values)[pattern] = value
	if !IsLiteral(pattern) {
		if head, tail := ends(pattern); len(head) >= len(tail) {
			x.heads.add(head, pattern)
		} else {
			x.tails.add(tail, pattern)
		}
	}
	return value
}

// Each visits the value of every pattern that matches name.
func (x *Index[T]) Each(name string, visit func(*T)) {
	if value := x.literal[name]; value != nil {
		visit(value)
	}
	try := func(patterns []string) {
		for _, pattern := range patterns {
			if Match(pattern, name) {
				visit(x.starred[pattern])
			}
		}
	}
	for _, length := range x.heads.lengths {
		if length <= len(name) {
			try(x.heads.patterns[name[:length]])
		}
	}
	for _, length := range x.tails.lengths {
		if length <= len(name) {
			try(x.tails.patterns[name[len(name)-length:]])
		}
	}
}

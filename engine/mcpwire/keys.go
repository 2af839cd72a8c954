package mcpwire

import (
	"encoding/binary"
	"slices"
)

// maxHashedKeys is how many keys of one object are compared with each other.
const maxHashedKeys = 128

// key is the place of one in a message, with its quotes, and the hash of its name.
type key struct {
	start, end int32
	hash       uint32
}

// keySet finds a key that an object has twice. One serves all the objects at a depth in turn, since rows have the same keys
// in the same order: an object that repeats the last one's bytes so far has neither a malformed key nor one twice.
type keySet struct {
	// distinct holds keys whose hashes differ. The first count are the open object's, and the rest an earlier one's.
	distinct []key
	count    int
	// names takes over for the open object at the first doubt.
	names map[string]struct{}
}

// repeats returns where the key at i ends if it is the one that an earlier object had next, and otherwise 0.
func (k *keySet) repeats(data []byte, i int) int {
	if k.count >= len(k.distinct) {
		return 0
	}
	expected := k.distinct[k.count]
	end := i + int(expected.end-expected.start)
	if end > len(data) || string(data[i:end]) != string(data[expected.start:expected.end]) {
		return 0
	}
	k.count++
	return end
}

// add reports whether the key between start and end, which has been checked, is new to the open object.
func (k *keySet) add(data []byte, start, end int) bool {
	name := unquote(data[start:end])
	if k.names == nil {
		hash := hashOf(name)
		k.distinct = k.distinct[:k.count]
		if k.count < maxHashedKeys && !slices.ContainsFunc(k.distinct, func(other key) bool { return other.hash == hash }) {
			k.distinct, k.count = append(k.distinct, key{int32(start), int32(end), hash}), k.count+1
			return true
		}
		k.names = map[string]struct{}{}
		for _, other := range k.distinct {
			k.names[string(unquote(data[other.start:other.end]))] = struct{}{}
		}
	}
	before := len(k.names)
	k.names[string(name)] = struct{}{}
	return len(k.names) > before
}

// hashOf needs no strength: names that collide only cost their object a map.
func hashOf(name []byte) uint32 {
	const odd = 0x9e3779b97f4a7c15
	hash := uint64(len(name))
	switch last := len(name) - 1; {
	case last >= 7:
		hash = (hash+binary.LittleEndian.Uint64(name))*odd ^ binary.LittleEndian.Uint64(name[last-7:]) + uint64(name[last/2])
	case last >= 3:
		hash += uint64(binary.LittleEndian.Uint32(name))<<32 | uint64(binary.LittleEndian.Uint32(name[last-3:]))
	case last >= 0:
		hash |= uint64(name[0])<<24 | uint64(name[last/2])<<16 | uint64(name[last])<<8
	}
	return uint32(hash * odd >> 32)
}

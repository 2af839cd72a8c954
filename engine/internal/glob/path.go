package glob

import (
	"math"
	"strings"
)

// PathAlternatives counts the patterns that the braces of a path pattern stand for, and measures the longest.
func PathAlternatives(pattern string) (count float64, longest int) {
	// A level is a pair of braces: the alternatives that are closed, and the one that is being read.
	type level struct {
		closed, open    float64
		longest, length int
	}
	levels, inClass := []level{{open: 1}}, false
	for i := 0; i < len(pattern); i++ {
		top := &levels[len(levels)-1]
		switch c := pattern[i]; {
		case c == '\\':
			i++
			top.length += 2
		case c == '[' && !inClass:
			// A closing bracket that comes first is a member.
			opening := len(pattern[i:]) - len(strings.TrimPrefix(trimNegation(pattern[i+1:]), "]"))
			inClass, top.length, i = true, top.length+opening, i+opening-1
		case inClass:
			inClass = c != ']'
			top.length++
		case c == '{':
			levels = append(levels, level{open: 1})
		case c == ',' && len(levels) > 1:
			*top = level{closed: top.closed + top.open, open: 1, longest: max(top.longest, top.length)}
		case c == '}' && len(levels) > 1:
			levels = levels[:len(levels)-1]
			outer := &levels[len(levels)-1]
			outer.open *= top.closed + top.open
			outer.length += max(top.longest, top.length)
		default:
			top.length++
		}
	}
	count = 1
	for _, unclosed := range levels {
		count, longest = count*(unclosed.closed+unclosed.open), longest+max(unclosed.longest, unclosed.length)
	}
	return count, longest
}

func trimNegation(class string) string {
	if strings.HasPrefix(class, "!") || strings.HasPrefix(class, "^") {
		return class[1:]
	}
	return class
}

// PathWork prices, in the steps of a meter, the match of a path pattern with a name of some length. The matcher writes
// out each alternative, once for each pair of braces on the way, and may try it at each place in the name.
func PathWork(pattern string, length int) float64 {
	count, longest := PathAlternatives(pattern)
	braces := strings.Count(pattern, "{")
	if strings.Contains(pattern, "[]") || strings.Contains(pattern, "[!]") || strings.Contains(pattern, "[^]") {
		// The matcher ends such a class in one place, and its search for braces in another.
		count = max(count, math.Pow(2, float64(strings.Count(pattern, ","))))
	}
	size := float64(len(pattern))
	return size/32 + float64(braces)*(1+size/64) + count*(1+size*float64(1+braces)/1024+float64(length)*float64(4+longest)/48)
}

package catalog

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxValueBytes bounds what a person gives for one field.
const MaxValueBytes = 64 << 10

// Check returns a person's value as a server gets it, or says what is wrong with it. The error never repeats the value.
// Whether a folder or a file exists is not its concern.
func (f Field) Check(value string) (string, error) {
	switch {
	case len(value) > MaxValueBytes:
		return "", fmt.Errorf("it is over the limit of %d KiB", MaxValueBytes>>10)
	case strings.ContainsRune(value, 0) || !utf8.ValidString(value):
		return "", errors.New("it is not UTF-8 text")
	case value == "" && f.Kind != FieldString && f.Kind != FieldSelect:
		return "", errors.New("it is empty")
	}
	switch f.Kind {
	case FieldFolder, FieldFile, FieldSecret, FieldString:
		return value, nil
	case FieldBoolean:
		switch strings.ToLower(value) {
		case "true", "yes", "y":
			return "true", nil
		case "false", "no", "n":
			return "false", nil
		}
		return "", errors.New("it must be yes or no")
	case FieldNumber:
		return value, f.checkNumber(value)
	case FieldSelect:
		if !slices.Contains(f.Options, value) {
			return "", fmt.Errorf("it must be one of %s", strings.Join(f.Options, ", "))
		}
		return value, nil
	}
	return "", fmt.Errorf("this agent does not know fields of kind %q: upgrade it", f.Kind)
}

// decimal leaves out the long exponents that would take seconds to compare.
var decimal = lazyRegexp(`^-?\d+(\.\d+)?([eE][-+]?\d{1,3})?$`)

func (f Field) checkNumber(value string) error {
	parse := func(text string) *big.Rat {
		if !decimal().MatchString(text) {
			return nil
		}
		number, _ := new(big.Rat).SetString(text)
		return number
	}
	number := parse(value)
	if number == nil {
		return errors.New("it must be a number, such as 3 or 0.5")
	}
	if least := parse(f.Min); least != nil && number.Cmp(least) < 0 {
		return fmt.Errorf("it must be at least %s", f.Min)
	}
	if most := parse(f.Max); most != nil && number.Cmp(most) > 0 {
		return fmt.Errorf("it must be at most %s", f.Max)
	}
	return nil
}

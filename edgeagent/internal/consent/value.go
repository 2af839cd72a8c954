package consent

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// The limits on what an owner supplies.
const (
	MaxValue   = catalog.MaxValueBytes
	maxFolders = 256
)

func isPath(field catalog.Field) bool {
	return field.Kind == catalog.FieldFolder || field.Kind == catalog.FieldFile
}

// Check returns a value as it is stored, or says what is wrong with it. The error never repeats the value.
func (g Ground) Check(field catalog.Field, value string) (string, error) {
	value, err := field.Check(value)
	if err != nil || !isPath(field) {
		return value, err
	}
	return g.choose(field, g.ExpandHome(value))
}

// CheckAll is Check for all the values of a field.
func (g Ground) CheckAll(field catalog.Field, values []string) ([]string, error) {
	switch {
	case len(values) == 0:
		return nil, errors.New("it needs a value")
	case len(values) > 1 && !field.Multiple:
		return nil, errors.New("it takes one value")
	case len(values) > maxFolders:
		return nil, fmt.Errorf("it takes at most %d folders", maxFolders)
	}
	var checked []string
	for _, value := range values {
		value, err := g.Check(field, value)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(checked, value) {
			checked = append(checked, value)
		}
	}
	return checked, nil
}

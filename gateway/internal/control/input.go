package control

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/fault"
	"github.com/fentaris/fentaris-go/engine/redact"
)

// maxWords bounds each list in a filter.
const maxWords = 64

func invalid(field, format string, args ...any) error {
	field = redact.Clip(field, 100)
	return fault.New(fault.InputInvalid, "`%s` %s.", field, fmt.Sprintf(format, args...)).With(fault.Details{Field: field})
}

// readInput refuses unknown members: a misspelt filter would otherwise match more devices than was meant.
func readInput[In any](arguments jsontext.Value) (in In, err error) {
	if len(arguments) == 0 {
		return in, nil
	}
	if err = json.Unmarshal(arguments, &in, json.RejectUnknownMembers(true)); err == nil {
		return in, nil
	}
	wrong, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return in, invalid("arguments", "is not valid JSON")
	}
	field := cmp.Or(strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), "."), "arguments")
	if errors.Is(err, json.ErrUnknownName) {
		return in, invalid(field, "is not an input of this tool: see its schema")
	}
	return in, invalid(field, "must be %s", describeType(wrong.GoType))
}

func describeType(t reflect.Type) string {
	if t != nil {
		switch t.Kind() {
		case reflect.String:
			return "a string"
		case reflect.Int64:
			return "a whole number"
		case reflect.Slice:
			return "a list"
		}
	}
	return "an object, as the tool's schema describes"
}

// within returns a number that must lie from 1 to most, or fallback if it was left out.
func within(field string, given *int64, fallback, most int64) (int64, error) {
	if given == nil {
		return fallback, nil
	}
	if *given < 1 || *given > most {
		return 0, invalid(field, "must be from 1 to %d", most)
	}
	return *given, nil
}

// lowered returns a number with which a caller may lower a limit, and never raise it.
func lowered(field string, given *int64, fallback, limit int64) (int64, error) {
	if given == nil {
		return min(fallback, limit), nil
	}
	if *given < 1 {
		return 0, invalid(field, "must be at least 1")
	}
	return min(*given, limit), nil
}

// checkWords refuses a list that is too long or, if allowed is given, holds another word.
func checkWords(field string, words []string, allowed ...string) error {
	if len(words) > maxWords {
		return invalid(field, "may have at most %d entries", maxWords)
	}
	for _, word := range words {
		if allowed != nil && !slices.Contains(allowed, word) {
			return invalid(field, "holds %.50q, and takes only %s", word, strings.Join(allowed, ", "))
		}
	}
	return nil
}

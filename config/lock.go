package config

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// LockFileName is the file, at the top of a configuration's folder, that holds the reviewed tools.
const LockFileName = "fentaris.lock.json"

const lockFormat = 1

type lockFile struct {
	FormatVersion int                          `json:"format_version"`
	MCPs          map[string]catalog.LockedMCP `json:"mcps"`
}

// EncodeLock returns the text of a lock file, laid out so that a change makes a small diff.
func EncodeLock(mcps map[string]catalog.LockedMCP) ([]byte, error) {
	text, err := json.Marshal(lockFile{lockFormat, mcps}, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

func decodeLock(text string) (map[string]catalog.LockedMCP, hcl.Diagnostics) {
	var file lockFile
	err := json.Unmarshal([]byte(text), &file)
	if err == nil && file.FormatVersion != lockFormat {
		err = fmt.Errorf("its format_version is %d, and this Fentaris reads %d", file.FormatVersion, lockFormat)
	}
	if err == nil {
		return file.MCPs, nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		offset, err = semantic.ByteOffset, fmt.Errorf("the value at %q has the wrong type", semantic.JSONPointer)
	}
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Invalid lock file", Subject: rangeAt(LockFileName, text, int(offset)),
		Detail: fmt.Sprintf("It cannot be read: %v. Restore it from Git, or remove it and run `fentaris lock`.", err)}}
}

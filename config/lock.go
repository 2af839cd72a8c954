package config

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/hcl/v2"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// LockFileName is the file, at the top of a configuration's folder, that holds the reviewed definitions.
const LockFileName = "fentaris.lock.json"

// A reader of format 1 skips the members that it does not know. What covers more than tools is therefore written as
// format 2, which such a reader refuses instead of enforcing a part.
const (
	toolsFormat    = 1
	completeFormat = 2
)

type lockFile struct {
	FormatVersion int                          `json:"format_version"`
	MCPs          map[string]catalog.LockedMCP `json:"mcps"`
}

// EncodeLock returns the text of a lock file, laid out so that a change makes a small diff.
func EncodeLock(mcps map[string]catalog.LockedMCP) ([]byte, error) {
	file := lockFile{toolsFormat, mcps}
	for _, locked := range mcps {
		if locked.Complete {
			file.FormatVersion = completeFormat
		}
	}
	text, err := json.Marshal(file, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}

func decodeLock(text string) (map[string]catalog.LockedMCP, hcl.Diagnostics) {
	var file lockFile
	err := json.Unmarshal([]byte(text), &file)
	switch {
	case err != nil, file.FormatVersion == toolsFormat:
	case file.FormatVersion != completeFormat:
		err = fmt.Errorf("its format_version is %d, and this Fentaris reads %d and %d", file.FormatVersion, toolsFormat, completeFormat)
	case file.MCPs == nil:
		err = fmt.Errorf(`its format_version is %d, which requires "mcps"`, completeFormat)
	default:
		// A member that is not known may be a restriction.
		err = json.Unmarshal([]byte(text), new(lockFile), json.RejectUnknownMembers(true))
	}
	if err == nil {
		return file.MCPs, nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = syntax.ByteOffset, syntax.Err
	} else if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		offset, err = semantic.ByteOffset, fmt.Errorf("the value at %q has the wrong type", semantic.JSONPointer)
		if errors.Is(semantic, json.ErrUnknownName) {
			err = fmt.Errorf("this Fentaris does not know %q", semantic.JSONPointer)
		}
	}
	return nil, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Invalid lock file", Subject: rangeAt(LockFileName, text, int(offset)),
		Detail: fmt.Sprintf("It cannot be read: %v. Restore it from Git, or remove it and run `fentaris lock`.", err)}}
}

package cli

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/atomicfile"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

const savedPlanFormat = 1

// savedPlan is the file that `plan --out` writes: the request that applies exactly what was planned.
type savedPlan struct {
	Format  int                   `json:"fentaris_saved_plan"`
	Request adminapi.ApplyRequest `json:"request"`
}

// savePlan replaces the file whole or not at all. It is the owner's alone, since it holds the values of variables.
func savePlan(path string, request adminapi.ApplyRequest) error {
	if filepath.Ext(path) == ".hcl" {
		return fmt.Errorf("%s would be read as configuration: give the plan another name, such as next.plan", path)
	}
	err := atomicfile.Write(path, 0o600, func(w io.Writer) error {
		return json.MarshalWrite(w, savedPlan{savedPlanFormat, request}, json.Deterministic(true))
	})
	if err != nil {
		return fmt.Errorf("save the plan: %w", err)
	}
	return nil
}

func readSavedPlan(path string) (adminapi.ApplyRequest, error) {
	var saved savedPlan
	data, err := readAtMost(path, adminapi.MaxBody)
	if err != nil {
		return saved.Request, err
	}
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &saved)
	switch request := saved.Request; {
	case saved.Format > savedPlanFormat:
		return request, fmt.Errorf("%s was saved by a newer Fentaris: upgrade, or plan again", path)
	case err != nil || saved.Format != savedPlanFormat || request.Sources == nil || request.Base == nil || request.Digest == "":
		return request, fmt.Errorf("%s is not a whole saved plan: name a configuration's folder, or a file from `fentaris plan --out`", path)
	}
	return saved.Request, nil
}

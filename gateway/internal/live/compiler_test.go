package live

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/config"
	"github.com/fentaris/fentaris-go/gateway/internal/records/recordstest"
)

// endless is 400 bytes that the library alone would never be done with.
var endless = func() string {
	sets := strings.Repeat("toset([", 28) + "1" + strings.Repeat("])", 28)
	return allowing("log") + "locals { a = " + sets + " == " + sets + " }\n"
}()

func TestAConfigurationThatWouldNeverCompileIsRefusedEverywhere(t *testing.T) {
	db, dir := recordstest.New(t), save(t, t.TempDir(), endless)
	refused := func(err error) bool { return err != nil && strings.Contains(err.Error(), "computes too much") }
	if err := open(t, db).Follow(t.Context(), Folder{Dir: dir}); !refused(err) {
		t.Fatalf("a first start: %v", err)
	}

	c := open(t, db)
	if _, err := c.Compile(t.Context(), &config.Sources{Files: map[string]string{"main.hcl": endless}}); !refused(err) {
		t.Fatalf("an apply: %v", err)
	}
	apply(c, allowing("status"))
	if err := c.Follow(t.Context(), Folder{Dir: dir, Watch: true}); err != nil || !strings.Contains(c.Status().ReloadError, "computes too much") {
		t.Fatalf("a start from the store: %v, %+v", err, c.Status())
	}
	save(t, dir, allowing("status"))
	eventually(t, "the mended folder is served", func() bool { return c.Status() == Status{} })
}

func TestCompilesThatAreUnderWayHoldUpNoOther(t *testing.T) {
	c, dir := open(t, recordstest.New(t)), save(t, t.TempDir(), allowing("log"))
	occupy := func(compiler *compiler, count int64) {
		if err := compiler.room.Acquire(t.Context(), count); err != nil {
			t.Fatal(err)
		}
	}
	occupy(c.requests, maxCompiles-1)
	waiting := candidate(c, allowing("status"))

	occupy(c.requests, 1)
	if err := c.Follow(t.Context(), Folder{Dir: dir, Watch: true}); err != nil || !serves(c, "log") {
		t.Fatalf("the folder waits for applies: %v", err)
	}
	left, leave := context.WithCancel(t.Context())
	leave()
	if _, err := c.Compile(left, &config.Sources{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a caller who left: %v", err)
	}

	// A reload that gets nowhere holds up neither an apply nor, once the folder has changed again, the next reload.
	occupy(c.reloads, maxCompiles)
	folder := Folder{Dir: save(t, dir, allowing("diff"))}
	stuck := must(config.Read(dir, config.Options{}))
	if must(c.Apply(t.Context(), waiting, Change{})); !serves(c, "status") {
		t.Error("the apply was lost")
	}
	save(t, dir, allowing("status"))
	if _, err := c.compileUntilReplaced(t.Context(), folder, stuck); !errors.Is(err, errReplaced) {
		t.Errorf("a reload that was overtaken: %v", err)
	}
}

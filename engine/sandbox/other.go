//go:build !linux

package sandbox

import (
	"errors"
	"runtime"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
)

// Support reports what is enforced on this machine.
func Support() Enforcement {
	return Enforcement{Gaps: []string{"Fentaris has no sandbox for " + runtime.GOOS}}
}

// Projects returns nothing, since no folder is closed here.
func Projects(catalog.Launch, []string) []string { return nil }

func confine(catalog.Launch, Spec, *hostfilter.Door) (catalog.Launch, error) {
	return catalog.Launch{}, errors.ErrUnsupported
}

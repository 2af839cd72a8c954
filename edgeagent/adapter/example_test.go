package adapter_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// noDebugger keeps a server from opening Node's debugger.
type noDebugger struct{}

func (noDebugger) Allow(name string, launch catalog.Launch) error {
	if slices.ContainsFunc(launch.Args, func(arg string) bool { return strings.HasPrefix(arg, "--inspect") }) {
		return fmt.Errorf("%s may not open a debugger: ask the operator to remove --inspect", name)
	}
	return nil
}

func ExampleExecutablePolicy() {
	var rule adapter.ExecutablePolicy = noDebugger{} // Set it as edgeagent.Options.Executables.

	fmt.Println(rule.Allow("notes", catalog.Launch{Command: "/usr/bin/node", Args: []string{"server.js"}}))
	fmt.Println(rule.Allow("notes", catalog.Launch{Command: "/usr/bin/node", Args: []string{"--inspect", "server.js"}}))
	// Output:
	// <nil>
	// notes may not open a debugger: ask the operator to remove --inspect
}

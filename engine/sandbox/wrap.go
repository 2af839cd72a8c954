package sandbox

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/sandbox/internal/hostfilter"
	"github.com/fentaris/fentaris-go/engine/sandbox/internal/registry"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

// relays are known by private homes, which no two users of this package share.
var relays registry.Relays

// Wrap returns a launch that runs the given one inside the sandbox, with its owner's package registries. Its Done must
// be called. Where Support says that files are not guarded, the process still gets its private folders. An error names
// no secret and no path, and one about a grant has the code EDGE_GRANT.
func Wrap(launch catalog.Launch, spec Spec) (upstream.Launch, error) {
	rules, err := hostfilter.ParseRules(spec.Declared.Hosts)
	if err = cmp.Or(err, Support().Check(spec.Declared)); err != nil {
		return upstream.Launch{}, err
	}
	supplied, err := relays.Supply(registry.Process{Launch: launch, Home: spec.Home, Sandbox: spec.Declared, Allows: rules.Allow, Installing: spec.Work != ""})
	if err != nil {
		return upstream.Launch{}, err
	}
	launch.Env = supplied.Env
	spec.Declared.Read, spec.Withheld = slices.Concat(spec.Declared.Read, supplied.Read), slices.Concat(spec.Withheld, supplied.Withheld)

	wrapped := upstream.Launch{Redactor: spec.Redactor, Done: supplied.Release}
	wrapped.Limits = upstream.Limits{Memory: spec.Declared.Memory, Processes: spec.Declared.Processes, Helpers: 1} // The broker
	if Support().Files {
		wrapped.StartAdvice = "Check its recipe and its log. It runs in the sandbox, so a file or a module that it cannot find may need a folder field or sandbox.read."
	}
	var door *hostfilter.Door
	if spec.Declared.FiltersHosts() && !spec.Declared.NoNetwork {
		filter, err := hostfilter.Start(hostfilter.Options{
			Rules: rules, Relay: supplied.Relay, RelayFor: supplied.RelayFor, Visited: spec.visited, Redactor: spec.Redactor,
		})
		if err != nil {
			wrapped.Done()
			return upstream.Launch{}, err
		}
		maps.Copy(launch.Env, filter.Env())
		door, wrapped.Notices, wrapped.Done = &filter.Door, filter.Notices(), func() { filter.Close(); supplied.Release() }
	}
	if wrapped.Launch, err = enclose(launch, spec, door); err != nil {
		wrapped.Done()
		return upstream.Launch{}, err
	}
	return wrapped, nil
}

// enclose gives a launch its private folders, and has the kernel guard it where it can.
func enclose(launch catalog.Launch, spec Spec, door *hostfilter.Door) (catalog.Launch, error) {
	spec, err := Prepare(spec)
	if err != nil {
		return launch, err
	}
	env := privateFolders(spec)
	maps.Copy(env, launch.Env)
	launch.Env, launch.Cwd = env, cmp.Or(launch.Cwd, spec.Home)
	if launch.Command, err = upstream.LookPath(launch); err != nil || !Support().Files {
		return launch, err
	}
	return confine(launch, spec, door)
}

func (s Spec) visited(host string, allowed bool) {
	if s.Visited != nil {
		s.Visited(Visit{host, allowed})
	}
}

// RegistryVariables returns those of this process's variables on which the registries of the user with that home depend.
func RegistryVariables(home string) map[string]string { return registry.Variables(home) }

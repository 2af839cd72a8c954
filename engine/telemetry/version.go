package telemetry

import "runtime/debug"

// Version returns the version that the Go toolchain stamped on this program, or "(devel)".
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

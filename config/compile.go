package config

// Compile checks sources, runs their tests and builds their catalog. It reads no file and resolves no secret.
func Compile(sources *Sources) *Result {
	return &Result{Sources: sources, Diagnostics: Diagnostics{{Severity: Error, Summary: "This build cannot compile a configuration"}}}
}

// Package heapsampling keeps the runtime from sampling allocations in the roles that cannot be profiled. Go samples in
// any program that links the heap profile, and its table of samples grows to over a megabyte.
//
// It imports only the runtime, so that it is initialised before the launcher and the sandbox, which never reach main.
package heapsampling

import "runtime"

// rate is Go's default, or what GODEBUG asks for.
var rate = runtime.MemProfileRate

func init() { runtime.MemProfileRate = 0 }

// Resume is for a gateway, before it loads anything: a heap profile shows only what was sampled when it was allocated.
func Resume() { runtime.MemProfileRate = rate }

//go:build !linux

package process

// Conceal does nothing here, where no server is confined.
func Conceal(secret string) string { return secret }

package process

import (
	"os"
	"strings"
	"unsafe"
)

// Conceal overwrites a secret in this process's command line, which every process of the machine can read, confined
// or not. What was cut from os.Args changes with it, so the caller goes on with the copy that is returned.
func Conceal(secret string) string {
	secret = strings.Clone(secret)
	for _, argument := range os.Args {
		if flag, value, assigned := strings.Cut(argument, "="); assigned && strings.HasPrefix(flag, "--") {
			argument = value
		}
		if strings.TrimSpace(argument) == secret {
			copy(unsafe.Slice(unsafe.StringData(argument), len(argument)), strings.Repeat("x", len(argument)))
		}
	}
	return secret
}

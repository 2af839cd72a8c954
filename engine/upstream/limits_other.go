//go:build !linux

package upstream

import "errors"

func prepareLimits(*order) error {
	return errors.New("memory and processes can be limited only on Linux")
}

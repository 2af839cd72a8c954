//go:build !linux

package installs

// stamps are never taken here, so every start reads every file.
type stamps []struct{}

func stampsOf(string) stamps { return nil }
func (stamps) hold() bool    { return false }

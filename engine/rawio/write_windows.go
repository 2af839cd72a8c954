package rawio

import "syscall"

// WriteNow writes nothing: an anonymous pipe has no write that is sure not to wait.
func WriteNow(syscall.RawConn, []byte) (int, error) { return 0, nil }

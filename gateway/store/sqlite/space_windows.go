package sqlite

import "golang.org/x/sys/windows"

func diskSpace(dir string) (free, total int64, err error) {
	var available, size uint64
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &available, &size, nil)
	}
	return int64(available), int64(size), err
}

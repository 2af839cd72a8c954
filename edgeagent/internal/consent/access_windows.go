package consent

import "os"

// accessible cannot tell whether a folder may be written without writing to it, so it tries only a file.
func accessible(path string, write bool) error {
	opened, err := os.Open(path)
	if err != nil {
		return errRead
	}
	defer opened.Close()
	if info, err := opened.Stat(); write && err == nil && !info.IsDir() && info.Mode().Perm()&0o200 == 0 {
		return errWrite
	}
	return nil
}

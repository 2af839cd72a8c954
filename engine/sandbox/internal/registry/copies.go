package registry

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

const copyHeader = "# Written by Fentaris at each start, from the settings of this device's owner.\n"

// isDeclared reports whether the recipe asks for the owner's own file, which then stands in the copy's place.
func (s *supply) isDeclared(name string) bool {
	return slices.ContainsFunc(s.process.Sandbox.Read, func(declared string) bool {
		return strings.HasPrefix("~/"+name+"/", path.Clean(declared)+"/")
	})
}

// writeCopies puts the copies into the private home, and removes those of an earlier start that no longer apply.
func (s *supply) writeCopies() error {
	maps.DeleteFunc(s.copies, func(name, _ string) bool { return s.isDeclared(name) })
	s.relays.writing.Lock()
	defer s.relays.writing.Unlock()
	list := s.process.Home + ".copies.json"
	before, _ := statefile.Load[[]string](list) // A damaged list is written anew.
	now := slices.Sorted(maps.Keys(s.copies))
	if len(before)+len(now) == 0 {
		return nil
	}
	err := os.MkdirAll(s.process.Home, 0o700)
	if err == nil {
		err = replaceFiles(s.process.Home, before, s.copies)
	}
	if err == nil && !slices.Equal(before, now) {
		err = statefile.Save(list, now)
	}
	if err != nil {
		return fmt.Errorf("write the owner's registry settings into the server's private folder: %w", cause(err))
	}
	return nil
}

// replaceFiles works through a Root, because the process owns its home and may have planted links there.
func replaceFiles(folder string, old []string, files map[string]string) error {
	home, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer home.Close()
	for _, name := range old {
		if _, kept := files[name]; !kept {
			_ = home.Remove(name) // The process may have done so.
		}
	}
	for name, text := range files {
		// A link that an earlier recipe declared, such as to ~/.config, makes way.
		for i, letter := range name {
			if letter != '/' {
				continue
			}
			if info, err := home.Lstat(name[:i]); err == nil && info.Mode()&fs.ModeSymlink != 0 {
				_ = home.Remove(name[:i])
			}
		}
		draft := name + "." + rand.Text()
		if err := home.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		if err := errors.Join(home.WriteFile(draft, []byte(copyHeader+text), 0o600), home.Rename(draft, name)); err != nil {
			_ = home.Remove(draft)
			return err
		}
	}
	return nil
}

package sandbox

import (
	"os"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestADeclaredPathThatAServerRedirectsIsRefused(t *testing.T) {
	d := newDevice(t)
	t.Setenv("HOME", d.at("owner"))
	d.write("write é/settings", "the owner's")
	// As a manager of dotfiles makes them.
	d.must(os.Symlink("../write é/settings", d.at("owner/.settings")))
	d.must(os.Symlink("../beside", d.at("owner/.beside")))
	d.must(os.Symlink("settings", d.at("write é/inward")))
	d.spec.Declared.Read = []string{"~/.settings", "~/.beside", d.at("write é/inward")}
	d.allowed("cat", "owner/.settings", "beside", "write é/inward")

	d.spec.Declared.Read = nil
	d.allowed("ln", "-sf", d.at("owner/private"), "write é/settings")
	d.allowed("ln", "-s", d.at("owner"), "write é/folder")
	for _, declared := range []string{d.at("write é/settings"), "~/.settings", d.at("write é/folder/private")} {
		d.spec.Declared.Read = []string{declared}
		if _, err := Wrap(catalog.Launch{Command: "sh"}, d.spec); !fault.Is(err, fault.Grant) {
			t.Errorf("%s: %v", declared, err)
		}
	}
}

func TestAScriptInAGrantNamesNoOtherFileThroughTheOwnersLink(t *testing.T) {
	d := newDevice(t)
	d.write("owner/project/package.json", "{}")
	d.write("owner/project/index.sh", "#!/bin/sh\n")
	d.write("write é/server.sh", "#!"+d.at("owner/project/index.sh")+"\ncat \"$1\"\n")
	d.must(os.Symlink(d.at("owner/project/index.sh"), d.at("write é/swapped.sh")))
	// As `npm link` makes them, and as a home folder is reached on some systems.
	d.must(os.Symlink(d.at("write é/server.sh"), d.at("server.sh")))
	d.must(os.Symlink(d.at("write é/swapped.sh"), d.at("swapped.sh")))
	d.must(os.Symlink("write é", d.at("alias")))
	for _, script := range []string{"server.sh", "alias/server.sh"} {
		d.allowed("sh", script, "read/file")
		d.refused("sh", script, "owner/project/package.json")
	}
	d.refused("sh", "-c", "cat owner/project/package.json", "swapped.sh")
}

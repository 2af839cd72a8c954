package registry

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// tools are names of programs that fetch packages.
type tools []string

var (
	pnpmTools   = tools{"pnpm", "pnpx", "pn", "pnx"}
	nodeTools   = append(tools{"npm", "npx", "yarn"}, pnpmTools...)
	npmTools    = append(tools{"bun", "bunx", "deno"}, nodeTools...)
	uvTools     = tools{"uv", "uvx", "pipx"}
	pythonTools = append(tools{"pip"}, uvTools...)

	shellWord = regexp.MustCompile("[^\\s;&|()<>\"'`]+")
	// programSuffix is what follows the name in npx.cmd, npx-cli.js and pip3.12.
	programSuffix = regexp.MustCompile(`(-cli)?[\d.]*(\.(exe|cmd|bat|ps1|c?js))?$`)
)

// toolsOf finds the tools that a launch names, also behind a shell, env or another wrapper.
func toolsOf(launch catalog.Launch) (found tools) {
	for i, word := range append([]string{launch.Command}, shellWord.FindAllString(strings.Join(launch.Args, " "), -1)...) {
		folder, file := path.Split(strings.ToLower(strings.ReplaceAll(word, `\`, "/")))
		// A path among the arguments may be a granted folder that happens to have such a name.
		if i > 0 && folder != "" && path.Ext(file) == "" && !slices.Contains([]string{"bin", "shims"}, path.Base(folder)) {
			continue
		}
		if name := programSuffix.ReplaceAllString(file, ""); npmTools.hasAny(name) || pythonTools.hasAny(name) {
			found = append(found, name)
		}
	}
	return found
}

func (t tools) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(t, name) })
}

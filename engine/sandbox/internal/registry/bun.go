package registry

import (
	"cmp"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
)

// bunfig returns the registries of Bun's own file, as npm would have them written.
func (o *owner) bunfig() (npmrc, error) {
	var file struct {
		// A registry is an address, or a table with one and its credentials.
		Install struct {
			Registry any            `toml:"registry"`
			Scopes   map[string]any `toml:"scopes"`
		} `toml:"install"`
	}
	_, err := o.readTOML(o.read, filepath.Join(cmp.Or(o.getenv("XDG_CONFIG_HOME"), o.home), ".bunfig.toml"), &file)
	settings := npmrc{}
	add := func(key string, registry any) {
		table, isTable := registry.(map[string]any)
		if !isTable {
			table = map[string]any{"url": registry}
		}
		field := func(name string) string {
			text, _ := table[name].(string)
			if strings.HasPrefix(text, "$") {
				return os.Expand(text, o.getenv)
			}
			return text
		}
		address := cmp.Or(field("url"), settings.get("registry"), publicNpm)
		_, place, _ := strings.Cut(address, "//")
		settings[key] = []string{address}
		if field("token") != "" {
			settings["//"+place+":_authToken"] = []string{field("token")}
		} else if field("password") != "" {
			settings["//"+place+":_auth"] = []string{base64.StdEncoding.EncodeToString([]byte(field("username") + ":" + field("password")))}
		}
	}
	if address := o.getenv("BUN_CONFIG_REGISTRY"); address != "" {
		add("registry", map[string]any{"url": address, "token": o.getenv("BUN_CONFIG_TOKEN")})
	} else if file.Install.Registry != nil {
		add("registry", file.Install.Registry)
	}
	for scope, registry := range file.Install.Scopes {
		add("@"+strings.TrimPrefix(scope, "@")+":registry", registry)
	}
	return settings, err
}

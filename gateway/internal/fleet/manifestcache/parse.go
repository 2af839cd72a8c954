package manifestcache

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/fentaris/fentaris-go/engine/mcpwire"
	"github.com/fentaris/fentaris-go/engine/upstream"
)

var lenientText = jsontext.AllowInvalidUTF8(true)

// parse reads what a device sent. Resources are left out, because their names are the device's own data.
func parse(sent []byte) (*entry, error) {
	if len(sent) > upstream.MaxManifestBytes {
		return nil, fmt.Errorf("its manifest is over the limit of %d MiB", upstream.MaxManifestBytes>>20)
	}
	content := &upstream.Manifest{}
	if mcpwire.Validate(sent) != nil || json.Unmarshal(sent, content, lenientText) != nil {
		return nil, errors.New("its manifest is malformed")
	}
	content.Resources = nil
	for _, list := range []struct {
		what, key string
		items     []upstream.Item
	}{{"tools", "name", content.Tools}, {"prompts", "name", content.Prompts}, {"resource templates", "uriTemplate", content.Templates}} {
		if len(list.items) > upstream.MaxManifestItems {
			return nil, fmt.Errorf("its manifest is over the limit of %d %s", upstream.MaxManifestItems, list.what)
		}
		for _, item := range list.items {
			// Policy decides on the name, and clients read the definition.
			if item.Name == "" || mcpwire.GetString(item.Definition, list.key) != item.Name {
				return nil, fmt.Errorf("one of the %s in its manifest is not named as it is defined", list.what)
			}
			mcpwire.Flatten(item.Definition)
		}
	}
	encoded, err := json.Marshal(content, lenientText)
	return &entry{content: content, encoded: encoded}, err
}

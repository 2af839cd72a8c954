package hclspec

import "github.com/fentaris/fentaris-go/engine/catalog"

func decodeInstall(name string, b *block) {
	b.checkIdentifier(name)
	install := &catalog.Install{Outputs: map[string]string{}}
	b.uniqueChildren("output", func(output string, b *block) {
		b.checkIdentifier(output)
		b.require("path")
		install.Outputs[output] = b.text("path")
	})
	b.Catalog.Installs[name] = install
}

package hclspec

import (
	"math/big"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// installReader reads one install block, and keeps its nested blocks so that a problem found in the whole can be
// pinned to its source.
type installReader map[string]*block

func decodeInstall(name string, b *block) {
	if !catalog.ValidInstallName(name) && nameProblem(name) == "" {
		b.errorAt(b.labelPlace(), "Invalid name", "An installation's name has up to 64 letters, digits, - and _, and starts with a letter or _.")
	}
	r := installReader{"": b}
	install := &catalog.Install{Outputs: map[string]string{}}
	if timeout := b.duration("timeout", catalog.DefaultInstallTimeout); timeout != catalog.DefaultInstallTimeout {
		install.Timeout = timeout
	}
	r.child(b, "node_package", func(c *block) {
		c.require("package", "version")
		install.NodePackage = &catalog.NodePackage{
			Package: c.text("package"), Version: c.text("version"), Integrity: c.text("integrity"),
			Registry: c.text("registry"), Scripts: c.flag("scripts", false),
		}
		install.NodePackage.Lock = c.packageLock(install.NodePackage)
	})
	r.child(b, "python", func(c *block) {
		c.require("package", "version")
		sums := c.texts("sha256")
		for i := range sums {
			sums[i] = strings.ToLower(sums[i])
		}
		install.Python = &catalog.PythonPackage{
			Package: c.text("package"), Version: c.text("version"), Index: c.text("index"),
			Extras: slices.Compact(slices.Sorted(slices.Values(c.texts("extras")))), SHA256: slices.Compact(slices.Sorted(slices.Values(sums))),
		}
	})
	r.child(b, "binary", func(c *block) {
		install.Binary = map[string]catalog.Download{}
		r.children(c, "binary platform", func(platform string, p *block) { install.Binary[platform] = decodeDownload(p) })
		if len(install.Binary) == 0 {
			c.fail("", "Missing platform block", `Write platform "linux/amd64" { … } with a url and a sha256.`)
			delete(r, "") // It would be told that it has no provider.
		}
	})
	r.child(b, "container", func(c *block) {
		c.require("image")
		install.Container = &catalog.Container{Image: c.text("image")}
	})
	r.child(b, "manual", func(c *block) {
		c.require("instructions", "check")
		install.Manual = &catalog.Manual{Instructions: c.text("instructions"), Check: c.texts("check"), Expect: c.text("expect")}
	})
	r.child(b, "custom", func(c *block) { install.Custom = r.custom(c) })
	r.children(b, "output", func(output string, c *block) {
		if install.Container == nil {
			c.require("path")
		}
		install.Outputs[output] = strings.TrimPrefix(c.text("path"), "./")
	})
	for _, problem := range install.Problems() {
		if problem.Attribute == lockAttribute {
			problem.Detail += " " + howToLock(install.NodePackage)
		}
		if at := r[strings.Join(problem.Block, " ")]; at != nil && problem.Attribute != "" {
			at.invalid(problem.Attribute, "%s", problem.Detail)
		} else if at != nil {
			at.fail("", "Invalid "+at.syntax.Type+" block", "%s", problem.Detail)
		}
	}
	b.Catalog.Installs[name] = install
}

func (r installReader) custom(b *block) *catalog.Custom {
	custom := &catalog.Custom{}
	r.child(b, "custom git", func(c *block) {
		c.require("url", "commit")
		custom.Git = &catalog.GitSource{URL: c.text("url"), Commit: strings.ToLower(c.text("commit"))}
	})
	r.child(b, "custom archive", func(c *block) { custom.Archive = new(decodeDownload(c)) })
	r.child(b, "custom inline", func(c *block) {
		c.require("files")
		if custom.Inline = c.textMap("files"); len(custom.Inline) == 0 {
			c.invalid("files", "Give at least one file.")
			delete(r, "custom") // It would be told that it has no source.
		}
	})
	r.child(b, "custom grant", func(c *block) {
		c.require("description")
		custom.Grant = &catalog.GrantSource{Description: c.text("description")}
	})
	r.child(b, "custom resolver", func(c *block) {
		c.require("name", "reference", "sha256")
		custom.Resolver = &catalog.ResolverSource{
			Name: c.text("name"), Reference: c.text("reference"), SHA256: strings.ToLower(c.text("sha256")),
			Format: choice(c, "format", catalog.FormatTarGz, catalog.FormatTarGz, catalog.FormatZip),
		}
	})
	r.children(b, "custom step", func(name string, c *block) {
		custom.Steps = append(custom.Steps, catalog.Step{
			Name: name, Run: c.texts("run"), Script: c.text("script"), Env: c.textMap("env"), Network: c.flag("network", false),
		})
	})
	return custom
}

func decodeDownload(b *block) catalog.Download {
	b.require("url", "sha256")
	download := catalog.Download{URL: b.text("url"), SHA256: strings.ToLower(b.text("sha256"))}
	download.Format = choice(b, "format", formatOf(download.URL), catalog.FormatFile, catalog.FormatTarGz, catalog.FormatZip)
	if strip := b.number("strip_components"); strip != nil && strip.Cmp(new(big.Float)) != 0 {
		download.StripComponents = b.count("strip_components", 0, 16)
	}
	return download
}

// formatOf is empty for a kind of archive that cannot be unpacked, which must not be taken for a program.
func formatOf(address string) catalog.Format {
	if parsed, err := url.Parse(address); err == nil {
		address = parsed.Path
	}
	address = strings.ToLower(address)
	switch extension := path.Ext(address); {
	case extension == ".tgz" || strings.HasSuffix(address, ".tar.gz"):
		return catalog.FormatTarGz
	case extension == ".zip":
		return catalog.FormatZip
	case slices.Contains([]string{".tar", ".gz", ".xz", ".bz2", ".zst", ".7z", ".deb", ".rpm", ".dmg", ".pkg", ".msi"}, extension):
		return ""
	}
	return catalog.FormatFile
}

// child reads the block whose type is the last word of way.
func (r installReader) child(parent *block, way string, decode func(*block)) {
	parent.child(lastWord(way), func(c *block) {
		r[way] = c
		decode(c)
	})
}

func (r installReader) children(parent *block, way string, decode func(label string, child *block)) {
	parent.uniqueChildren(lastWord(way), func(label string, c *block) {
		r[way+" "+label] = c
		decode(label, c)
	})
}

func lastWord(words string) string { return words[strings.LastIndex(words, " ")+1:] }

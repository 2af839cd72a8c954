package hclspec

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const (
	lockAttribute = "package_lock"
	// maxLockBytes bounds what is parsed, where a file counts for each block that names it.
	maxLockBytes = 64 << 20
	// maxSentBytes bounds the locks of all MCPs, each of which carries its own: a device is sent them in one message.
	maxSentBytes = 16 << 20
)

// Attachments returns the names of the other files that a file refers to, which Input.Attachments is to hold.
func Attachments(file File) (names []string) {
	if !strings.Contains(file.Text, lockAttribute) {
		return nil
	}
	for _, piece := range parseFiles([]File{file}) {
		if piece.body == nil {
			continue
		}
		for _, install := range piece.body.Blocks {
			for _, provider := range install.Body.Blocks {
				if written := provider.Body.Attributes[lockAttribute]; written != nil && install.Type == "install" && provider.Type == "node_package" {
					if name, problem := attachmentName(written.Expr); problem == "" {
						names = append(names, name)
					}
				}
			}
		}
	}
	return names
}

// attachmentName takes no variable or function, so that a folder can be read before it is compiled.
func attachmentName(expr hclsyntax.Expression) (name, problem string) {
	template, ok := expr.(*hclsyntax.TemplateExpr)
	if !ok || !template.IsStringLiteral() {
		return "", `Write the path itself, such as "filesystem/package-lock.json", with no variable or function.`
	}
	value, _ := template.Value(nil) // A literal has no mistake.
	written := value.AsString()
	name = path.Join(path.Dir(expr.Range().Filename), written)
	switch {
	case strings.ContainsAny(written, `\:`) || path.IsAbs(written) || !fs.ValidPath(name):
		return "", "Write a path from this file's folder, with forward slashes, that stays inside the configuration."
	case strings.Contains("/"+name, "/.") || path.Ext(name) != ".json":
		return "", "Name a package-lock.json. Its name ends in .json, and no part of its path starts with a dot."
	}
	return name, ""
}

// packageLock reads the lock that a node_package block names, or gives nil.
func (b *block) packageLock(p *catalog.NodePackage) *catalog.PackageLock {
	expr := b.expression(lockAttribute)
	if literal, ok := expr.(*hclsyntax.LiteralValueExpr); expr == nil || ok && literal.Val.IsNull() {
		return nil
	}
	name, problem := attachmentName(expr)
	text, found := b.attachments[name]
	switch b.lockBytes += len(text); {
	case problem != "":
		b.invalid(lockAttribute, "%s", problem)
	case !found:
		b.fail(lockAttribute, fmt.Sprintf("Unknown file %q", name), "The configuration does not have it. %s", howToLock(p))
	case b.lockBytes > maxLockBytes:
		b.invalid(lockAttribute, "The lock files may hold %d MiB together, where each counts as often as it is named.", maxLockBytes>>20)
	default:
		lock, err := catalog.ParsePackageLock(text, p.Package)
		if err != nil {
			b.invalid(lockAttribute, "The lock cannot be used: %v. %s", err, howToLock(p))
		}
		return lock
	}
	return nil
}

func howToLock(p *catalog.NodePackage) string {
	return fmt.Sprintf("To make one, run `npm install --package-lock-only --prefix . %s@%s` in an empty folder.", p.Package, p.Version)
}

// checkLockSizes runs once the MCPs have their installations.
func (d *decoder) checkLockSizes() {
	const bytesBesides = 64 // The JSON around a package's members.
	size := 0
	for _, name := range slices.Sorted(maps.Keys(d.Catalog.MCPs)) {
		for _, install := range d.Catalog.MCPs[name].Recipe.Installs {
			if install.NodePackage == nil || install.NodePackage.Lock == nil {
				continue
			}
			for place, p := range install.NodePackage.Lock.Packages {
				size += bytesBesides + len(place) + len(p.Name) + len(p.Version) + len(p.Integrity) + len(strings.Join(slices.Concat(p.OS, p.CPU), `","`))
			}
		}
		if size > maxSentBytes {
			d.errorAt(d.declared["mcp"][name], "Too many pinned packages",
				"Each MCP carries the locks of its installations, and together they may hold %d MiB: about 80,000 packages. Use fewer MCPs with a package_lock.", maxSentBytes>>20)
			return
		}
	}
}

// Package registry lets a sandboxed process fetch packages from its owner's registries, and keeps their credentials
// from it. It reads the owner's settings for npm, pip and uv, and writes copies without credentials into the process's
// private home. Where a registry needs credentials, the copy names a relay on loopback, which adds them to reads of
// packages.
package registry

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

// Process is one that may want packages.
type Process struct {
	catalog.Launch
	// Home is its private one.
	Home    string
	Sandbox catalog.Sandbox
	// Allows says whether the sandbox's hosts, if it has any, include one.
	Allows func(catalog.Host) bool
	// Installing marks a step of an installation.
	Installing bool
}

// Supplied is what a process needs in order to use its owner's registries.
type Supplied struct {
	// Env has the process's own variables too.
	Env map[string]string
	// Read lists the files that the settings name, and Withheld those that hold a token.
	Read, Withheld []string
	// Relay is valid if the process has been given one. RelayFor is the host, among the sandbox's, that it stands for.
	Relay    netip.AddrPort
	RelayFor string
	// Release must be called once the process has ended.
	Release func()
}

// Supply writes a process's settings, and opens its relay if it needs one. An error names no secret and no path.
func (r *Relays) Supply(process Process) (_ Supplied, err error) {
	s := &supply{relays: r, tools: toolsOf(process.Launch), process: process, env: map[string]string{}, copies: map[string]string{}}
	maps.Copy(s.env, process.Env)
	if process.Sandbox.NoNetwork {
		s.tools = nil
	}
	home, _ := os.UserHomeDir()
	o := &owner{home: home, mayRun: true}
	npm, npmErr := o.npm(s.tools)
	pip, pipErr := o.pip(s.tools)
	uv, uvErr := o.uv(pip)
	// Without the network the copies stay as they are, because a cache answers only for the address that filled it.
	if !process.Sandbox.NoNetwork {
		err = cmp.Or(s.offer(npmTools, npmErr, npm.copyTo), s.offer(pythonTools, pipErr, pip.copyTo), s.offer(uvTools, cmp.Or(uvErr, pipErr), uv.copyTo))
		if err == nil {
			err = s.writeCopies()
		}
	}
	if err != nil {
		r.release(s.relay)
		return Supplied{}, err
	}
	supplied := Supplied{Env: s.env, Read: s.read, Withheld: o.private, RelayFor: s.relayFor, Release: func() { r.release(s.relay) }}
	if s.relay != nil {
		s.bypassProxy()
		supplied.Relay = netip.AddrPortFrom(netip.MustParseAddr(loopback), uint16(s.relay.Port))
	}
	return supplied, nil
}

// Variables returns those of this process's variables on which the registries of the user with that home depend.
func Variables(home string) map[string]string {
	o := &owner{home: home}
	// What cannot be read is reported when a server needs it.
	_, _ = o.npm(npmTools)
	pip, _ := o.pip(nil)
	_, _ = o.uv(pip)
	variables := map[string]string{}
	for _, prefix := range []string{"NPM_CONFIG_", "PNPM_CONFIG_", "PIP_", "UV_"} {
		for name, value := range environment(prefix) {
			variables[name] = value
		}
	}
	for _, name := range o.consulted {
		if value, ok := os.LookupEnv(name); ok && !slices.Contains([]string{"HOME", "PATH", "USER"}, name) {
			variables[name] = value
		}
	}
	return variables
}

// supply is what one process is given.
type supply struct {
	relays  *Relays
	tools   tools
	process Process

	// fetching is whether the process names a tool for the settings that are being copied. No other gets a relay.
	fetching bool
	relay    *relay
	relayFor string
	env      map[string]string
	read     []string
	// copies holds the text of each file, by its path in the private home.
	copies map[string]string
}

// offer copies one manager's settings. Those that are broken stop only a process that names one of its tools.
func (s *supply) offer(users tools, broken error, copyTo func(*supply) error) error {
	s.fetching = s.tools.hasAny(users...)
	if broken == nil {
		broken = copyTo(s)
	}
	if !s.fetching {
		return nil
	}
	return broken
}

// address returns what the process is told in place of a registry's address.
func (s *supply) address(raw string, r route) (string, error) {
	address, err := url.Parse(raw)
	web := err == nil && (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
	switch {
	case !web && r.format != npmFormat && err == nil && address.Scheme == "file":
		s.allowReading(address.Path)
		return raw, nil
	case !web && r.format != npmFormat && (filepath.IsAbs(raw) || !strings.ContainsAny(raw, ":@")):
		s.allowReading(raw)
		return raw, nil
	case !web || strings.Contains(raw, "${"):
		r.problem = r.connection.explain("a registry's address in the owner's " + r.connection.manager + " settings is not a valid HTTP address")
		if r.scope == "" || !s.fetching {
			return "", errors.New(r.problem)
		}
		address = &url.URL{} // Only the packages of that scope fail.
		s.relayFor = cmp.Or(s.relayFor, publicHost(r.format))
	case s.fetching && s.relayedAs(address, r) != "":
		s.relayFor = cmp.Or(s.relayFor, s.relayedAs(address, r))
	case !r.connection.isPrivate(address):
		return raw, nil
	case !s.fetching || s.process.Sandbox.FiltersHosts():
		return r.connection.withoutSecrets(address), nil
	}
	if s.relay == nil {
		if s.relay, err = s.relays.acquire(s.process.Home); err != nil {
			return "", fmt.Errorf("open a port on loopback for the owner's registry: %w", cause(err))
		}
	}
	address.Path = cmp.Or(address.Path, "/")
	r.base = address
	return s.relay.add(r), nil
}

// allowReading opens a file that the settings name, such as a CA's certificate or a folder of wheels.
func (s *supply) allowReading(path string) {
	if s.fetching && filepath.IsAbs(path) {
		s.read = append(s.read, path)
	}
}

// pointTo names a copy in a variable, unless the recipe sets that itself.
func (s *supply) pointTo(name, variable string) {
	if s.isDeclared(name) {
		return
	}
	for set := range s.env {
		if strings.EqualFold(set, variable) {
			return
		}
	}
	s.env[variable] = filepath.Join(s.process.Home, name)
}

// bypassProxy keeps requests for the relay from a proxy, to which this machine's loopback means nothing.
func (s *supply) bypassProxy() {
	hosts := withLoopback(cmp.Or(s.env["no_proxy"], s.env["NO_PROXY"], os.Getenv("no_proxy"), os.Getenv("NO_PROXY")))
	s.env["NO_PROXY"] = hosts
	if runtime.GOOS != "windows" {
		s.env["no_proxy"] = hosts
	}
}

func withLoopback(hosts string) string {
	if hosts == "*" {
		return hosts
	}
	return strings.TrimPrefix(hosts+","+loopback, ",")
}

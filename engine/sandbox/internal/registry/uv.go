package registry

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	namedIndex      = regexp.MustCompile(`^([\w.-]+)=(.+)$`)
	notAlphanumeric = regexp.MustCompile(`[^A-Z0-9]`)
)

// uvFile is the part of uv.toml that says where packages come from.
type uvFile struct {
	IndexURL      string   `toml:"index-url,omitempty"`
	ExtraIndexURL []string `toml:"extra-index-url,omitempty"`
	FindLinks     []string `toml:"find-links,omitempty"`
	NoIndex       bool     `toml:"no-index,omitempty"`
	IndexStrategy string   `toml:"index-strategy,omitempty"`
	InsecureHosts []string `toml:"allow-insecure-host,omitempty"`
	NativeTLS     bool     `toml:"native-tls,omitempty"`
	SystemCerts   bool     `toml:"system-certs,omitempty"`
	// ExcludeNewer is text or a date.
	ExcludeNewer any       `toml:"exclude-newer,omitempty"`
	Index        []uvIndex `toml:"index,omitempty"`
}

type uvIndex struct {
	Name        string `toml:"name,omitempty"`
	URL         string `toml:"url"`
	Default     bool   `toml:"default,omitempty"`
	Explicit    bool   `toml:"explicit,omitempty"`
	Format      string `toml:"format,omitempty"`
	IgnoreCodes []int  `toml:"ignore-error-codes,omitempty"`
}

// uvSettings are the owner's settings for uv, with all indexes in Index, in the order in which they count.
type uvSettings struct {
	uvFile
	connection *connection
	// alone is set where uv must not look for files by itself.
	alone bool
}

// uv reads the environment, the user's file and the machine's. Where none names an index, pip's is the owner's.
func (o *owner) uv(pip pipSettings) (uvSettings, error) {
	u := uvSettings{alone: runtime.GOOS == "windows"} // There its folders do not follow the private home.
	u.add(o.uvEnvironment())
	var user, system uvFile
	var systemErr error
	chosen := o.getenv("UV_CONFIG_FILE")
	_, err := o.readTOML(o.read, o.path(cmp.Or(chosen, filepath.Join(o.configHome(), "uv", "uv.toml"))), &user)
	for _, folder := range o.configDirs() {
		path := filepath.Join(folder, "uv", "uv.toml")
		var found bool
		if found, systemErr = o.readTOML(o.readShared, path, &system); found || systemErr != nil {
			u.alone = u.alone || slices.Contains(o.private, path) // uv stops at a file that it may not read.
			break
		}
	}
	switch {
	case chosen != "":
		u.add(user)
	case !isTrue(o.getenv("UV_NO_CONFIG")):
		u.add(user)
		u.add(system)
		err = cmp.Or(err, systemErr)
	default:
		err = nil
	}

	if len(u.Index) == 0 && !u.NoIndex {
		u.add(uvFile{IndexURL: pip.values["index-url"], ExtraIndexURL: strings.Fields(pip.values["extra-index-url"])})
		if len(u.Index) > 0 {
			u.InsecureHosts = append(u.InsecureHosts, pip.connection.unverified...)
			u.connection = pip.connection
			return u, err
		}
	}
	certificate := o.path(o.getenv("SSL_CLIENT_CERT"))
	o.private = append(o.private, certificate)
	u.connection = &connection{
		manager: "uv", logins: map[string]login{}, hosts: pip.connection.hosts, unverified: u.InsecureHosts,
		identity: identity{certificate: certificate, key: certificate, inFiles: true}, relayAll: certificate != "",
	}
	for _, index := range u.Index {
		variable := "UV_INDEX_" + notAlphanumeric.ReplaceAllString(strings.ToUpper(index.Name), "_")
		user, password := os.Getenv(variable+"_USERNAME"), os.Getenv(variable+"_PASSWORD")
		if _, place, _ := strings.Cut(index.URL, "//"); user+password != "" {
			u.connection.addLogin("//"+place[strings.LastIndex(place, "@")+1:], basicLogin(user, password))
		}
	}
	return u, err
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on", "y", "t"}, strings.ToLower(value))
}

func (o *owner) uvEnvironment() uvFile {
	index := func(text string, isDefault bool) uvIndex {
		if match := namedIndex.FindStringSubmatch(text); match != nil {
			return uvIndex{Name: match[1], URL: match[2], Default: isDefault}
		}
		return uvIndex{URL: text, Default: isDefault}
	}
	env := uvFile{
		IndexURL: os.Getenv("UV_INDEX_URL"), ExtraIndexURL: strings.Fields(os.Getenv("UV_EXTRA_INDEX_URL")),
		FindLinks:     strings.FieldsFunc(os.Getenv("UV_FIND_LINKS"), func(r rune) bool { return r == ',' }),
		IndexStrategy: os.Getenv("UV_INDEX_STRATEGY"), InsecureHosts: strings.Fields(os.Getenv("UV_INSECURE_HOST")),
		NativeTLS: isTrue(os.Getenv("UV_NATIVE_TLS")), SystemCerts: isTrue(os.Getenv("UV_SYSTEM_CERTS")),
	}
	for _, text := range strings.Fields(os.Getenv("UV_INDEX")) {
		env.Index = append(env.Index, index(text, false))
	}
	if text := os.Getenv("UV_DEFAULT_INDEX"); text != "" {
		env.Index = append(env.Index, index(text, true))
	}
	if date := os.Getenv("UV_EXCLUDE_NEWER"); date != "" {
		env.ExcludeNewer = date
	}
	return env
}

// add takes in settings that count for less than those so far.
func (u *uvSettings) add(file uvFile) {
	for _, address := range file.ExtraIndexURL {
		file.Index = append(file.Index, uvIndex{URL: address})
	}
	for _, index := range append(file.Index, uvIndex{URL: file.IndexURL, Default: true}) {
		if index.URL != "" && !slices.ContainsFunc(u.Index, func(earlier uvIndex) bool {
			return earlier.Default && index.Default || earlier.Name == index.Name && index.Name != ""
		}) {
			u.Index = append(u.Index, index)
		}
	}
	u.FindLinks, u.InsecureHosts = append(u.FindLinks, file.FindLinks...), append(u.InsecureHosts, file.InsecureHosts...)
	u.NoIndex, u.NativeTLS, u.SystemCerts = u.NoIndex || file.NoIndex, u.NativeTLS || file.NativeTLS, u.SystemCerts || file.SystemCerts
	u.IndexStrategy = cmp.Or(u.IndexStrategy, file.IndexStrategy)
	if u.ExcludeNewer == nil {
		u.ExcludeNewer = file.ExcludeNewer
	}
}

// readTOML reports a mistake by its line alone, since the decoder's words may quote a secret.
func (o *owner) readTOML(read func(string) (string, error), path string, into any) (found bool, err error) {
	text, err := read(path)
	if err != nil || text == "" {
		return false, err
	}
	if err = toml.Unmarshal([]byte(text), into); err == nil {
		return true, nil
	}
	problem := errors.New("it is not valid")
	if failure, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := failure.Position()
		problem = fmt.Errorf("line %d is not valid", line)
	}
	return true, badFile(path, problem)
}

func (u uvSettings) copyTo(s *supply) (err error) {
	const name = ".config/uv/uv.toml"
	for i, index := range u.Index {
		r := route{format: indexFormat, connection: u.connection}
		if index.Format == "flat" {
			r.format = linksFormat
		}
		if u.Index[i].URL, err = s.address(index.URL, r); err != nil {
			return err
		}
	}
	if u.FindLinks, err = s.addresses(u.FindLinks, route{format: linksFormat, connection: u.connection}); err != nil {
		return err
	}
	text, err := toml.Marshal(u.uvFile)
	if needed := len(text) > 0 || u.alone && s.fetching; err != nil || !needed {
		return err
	}
	s.copies[name] = string(text)
	if _, moved := s.env["XDG_CONFIG_HOME"]; u.alone || moved {
		s.pointTo(name, "UV_CONFIG_FILE")
	}
	return nil
}

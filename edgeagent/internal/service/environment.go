package service

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/fentaris/fentaris-go/engine/sandbox"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// carried are the variables, besides PATH, that a service takes over from the terminal in which it is installed.
var carried = []string{
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "no_proxy", "all_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"LANG", "FENTARIS_KEYRING",
}

func environmentFile(stateDir string) string { return filepath.Join(stateDir, "service.json") }

type environment struct {
	Variables map[string]string `json:"variables"`
}

// SaveEnvironment records this process's PATH, proxy, CA and registry settings for the service, whose manager gives it
// almost none. They may hold tokens: only the owner can read the file, and no server.
func SaveEnvironment(spec Spec) error {
	saved := environment{sandbox.RegistryVariables(spec.Home)}
	saved.Variables["PATH"] = usablePath(os.Getenv("PATH"), spec.Home)
	for _, variable := range carried {
		if value := os.Getenv(variable); value != "" {
			saved.Variables[variable] = value
		}
	}
	if err := statefile.Save(environmentFile(spec.StateDir), saved); err != nil {
		return err
	}
	return handOver(environmentFile(spec.StateDir), spec.StateDir)
}

// ForgetEnvironment removes what SaveEnvironment recorded.
func ForgetEnvironment(stateDir string) error { return statefile.Remove(environmentFile(stateDir)) }

// usablePath drops the entries that depend on the working folder, and adds those that sudo leaves out.
func usablePath(path, home string) string {
	folders := filepath.SplitList(path)
	if runtime.GOOS != "windows" {
		folders = append(folders, filepath.Join(home, ".local", "bin"), "/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin")
	}
	var kept []string
	for _, folder := range folders {
		if filepath.IsAbs(folder) && !slices.Contains(kept, folder) {
			kept = append(kept, folder)
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator))
}

// RestoreEnvironment gives this process what SaveEnvironment recorded.
func RestoreEnvironment(stateDir string) error {
	saved, err := statefile.Load[environment](environmentFile(stateDir))
	if err != nil {
		return err
	}
	for variable, value := range saved.Variables {
		if err := os.Setenv(variable, value); err != nil {
			return err
		}
	}
	return nil
}

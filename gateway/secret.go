package gateway

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

const maxSecretBytes = 1 << 20

// readSecret reads a declared secret at its use. Its errors reach MCP clients, so they name no path.
func readSecret(cat *catalog.Catalog, name string) (string, error) {
	secret := cat.Secrets[name]
	if secret.File == "" {
		if value := os.Getenv(secret.Env); value != "" {
			return value, nil
		}
		return "", fmt.Errorf("the secret %q has no value, because %s is not set in the gateway's environment", name, secret.Env)
	}
	value, err := readSecretFile(secret.File)
	if failure, named := errors.AsType[*fs.PathError](err); named {
		err = failure.Err
	}
	if err != nil {
		return "", fmt.Errorf("the file of the secret %q cannot be used: %w", name, err)
	}
	return value, nil
}

// readSecretFile leaves out what an editor adds: a byte order mark, and white space at the end.
func readSecretFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	value := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), " \t\r\n")
	switch {
	case err != nil:
		return "", err
	case len(data) > maxSecretBytes:
		return "", errors.New("it is larger than the limit of 1 MiB")
	case value == "":
		return "", errors.New("it is empty")
	case strings.ContainsRune(value, 0):
		return "", errors.New("it holds zero bytes, as UTF-16 does: save it as UTF-8")
	}
	return value, nil
}

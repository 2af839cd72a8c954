package gateway

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/engine/catalog"
)

func TestASecretFileIsReadHoweverItWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mon jeton é")
	cat := &catalog.Catalog{Secrets: map[string]catalog.Secret{"token": {File: path}}}
	read := func(content string) (string, error) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return readSecret(cat, "token")
	}
	if _, err := readSecret(cat, "token"); err == nil || strings.Contains(err.Error(), "jeton") {
		t.Errorf("a missing file must fail without its path: %v", err)
	}
	for _, content := range []string{"s3 cret", "s3 cret\n", "s3 cret \r\n\t\r\n", "\ufeffs3 cret\r\n"} {
		if value, err := read(content); value != "s3 cret" || err != nil {
			t.Errorf("%q gives %q, %v", content, value, err)
		}
	}
	for content, cause := range map[string]string{"\n": "empty", "\xff\xfes\x003\x00": "UTF-16", strings.Repeat("x", maxSecretBytes+1): "1 MiB"} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.10q: want %s, got %v", content, cause, err)
		}
	}
}

package encryption

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func keyOf(fill byte) string {
	return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, keyBytes))
}

func load(t *testing.T, list, file string) *Keys {
	t.Helper()
	keys, err := Load(list, file)
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func encrypted(t *testing.T, keys *Keys) Text {
	t.Helper()
	text, err := keys.Encrypt([]byte("a token"), []byte("alice"))
	if err != nil || bytes.Contains(text.Data, []byte("a token")) {
		t.Fatalf("got %q, %v", text.Data, err)
	}
	return text
}

func opens(keys *Keys, text Text, aad string) bool {
	plain, err := keys.Decrypt(text, []byte(aad))
	return err == nil && string(plain) == "a token"
}

func TestATextOpensOnlyWithItsKeyAndForItsOwner(t *testing.T) {
	old, rotating, rotated := load(t, keyOf(1), ""), load(t, keyOf(2)+", "+keyOf(1), ""), load(t, keyOf(2), "")
	before, during := encrypted(t, old), encrypted(t, rotating)
	for what, holds := range map[string]bool{
		"its own key opens it":               opens(old, before, "alice"),
		"it does not open for another":       !opens(old, before, "bob"),
		"a second key still opens it":        opens(rotating, before, "alice") && rotating.Outdated(before),
		"the first key encrypts":             opens(rotated, during, "alice") && !rotating.Outdated(during),
		"a key that was taken away does not": !opens(rotated, before, "alice") && !rotated.Has(before),
	} {
		if !holds {
			t.Errorf("it is not so that %s", what)
		}
	}
}

func TestAKeyFileIsMadeWhenFirstNeededAndOutlastsAMoveToAList(t *testing.T) {
	file := filepath.Join(t.TempDir(), "état 1", FileName)
	if err := os.Mkdir(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	keys := load(t, "", file)
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("before any use: %v", err)
	}
	text := encrypted(t, keys)
	if made, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && made.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", made, err)
	}
	if moved := load(t, keyOf(2), file); !opens(load(t, "", file), text, "alice") || !opens(moved, text, "alice") || !moved.Outdated(text) {
		t.Error("the file's key was not kept")
	}
	if _, err := load(t, "", "").Encrypt(nil, nil); !errors.Is(err, ErrNoKey) {
		t.Errorf("with no list and no file: %v", err)
	}
}

func TestKeysAreReadAsPeopleSaveThemOrRefusedWithoutBeingRepeated(t *testing.T) {
	text, file := encrypted(t, load(t, keyOf(1), "")), filepath.Join(t.TempDir(), FileName)
	for saved, problem := range map[string]string{
		keyOf(1): "", keyOf(1) + "\r\n": "", "\ufeff" + keyOf(1) + "\n\n": "", " " + keyOf(2) + " ,\n" + keyOf(1): "",
		keyOf(1)[4:]: "key 1 of 1 is not 32 bytes", keyOf(1) + ",": "key 2 of 2", keyOf(1) + "\n" + keyOf(2): "key 1 of 1", strings.Repeat("ab", 32): "key 1 of 1",
		strings.Repeat(keyOf(1)+",", maxKeys) + keyOf(1): "the limit is 16",
	} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, source := range [][2]string{{saved, ""}, {"", file}} {
			switch keys, err := Load(source[0], source[1]); {
			case problem == "" && (err != nil || !opens(keys, text, "alice")):
				t.Errorf("%q: %v", saved, err)
			case problem != "" && (err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), saved[:20])):
				t.Errorf("%q: got %v, want %s", saved, err, problem)
			}
		}
	}
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load("", file); err == nil || !strings.Contains(err.Error(), "it is empty") {
		t.Errorf("an empty file must not be replaced by a new key: %v", err)
	}
}

package sandbox

import (
	"strings"
	"testing"
)

func TestOnlyTemporaryNamesMayBeMadeBesideAFile(t *testing.T) {
	for file, names := range map[string]struct{ scratch, other string }{
		"notes.json": {
			"notes.json.0f3a.tmp notes.tmp notes.tmp.json .notes.json.tmp notes.json.tmp.41 notes.json.3152448791 .notes.json82741930 " +
				"notes.json.abcdefgh notes.json~ notes.json.new tmpab_cd12x tmpabcdefgh.json .tmpAb12Cd sedAb12Cd tmpab_cd12x.tmp " +
				".notes.json.Ab12Cd.tmp notes.json.41.1700000000.tmp 0f3a77e1-9b1c-4c11-8e11-0f3a77e19b1c.tmp",
			"notes.py notes.json.py notes.json.bak notes.json.backup notes.local.json tmpabcdefgh.py temperature.json notes.json.tmp.py package.json " +
				"secret.json.tmp secret.tmp .secret.json.tmp secret.tmp.json secret.json.41.tmp notes.json.bak.tmp notes.md.tmp temp_secrets.json",
		},
		".env":            {".env.tmp .env.8231776", ".env.local .env.production .envrc .env.local.tmp .envrc.tmp"},
		".bash":           {".bash.new", ".bashrc .bash_profile .bash_aliases"},
		"authorized_keys": {"authorized_keys.tmp", "authorized_keys2 config"},
	} {
		for want, list := range map[bool]string{true: names.scratch, false: names.other} {
			for name := range strings.FieldsSeq(list) {
				if isScratch(name, file) != want {
					t.Errorf("%s beside %s: want %t", name, file, want)
				}
			}
		}
	}
}

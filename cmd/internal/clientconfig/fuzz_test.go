package clientconfig

import (
	"testing"

	"github.com/fentaris/fentaris-go/config"
)

// FuzzConvert checks that whatever is imported is a valid configuration.
func FuzzConvert(f *testing.F) {
	f.Add(`{"mcpServers": {"a b": {"command": "npx", "args": ["-y", "${HOME}/x", "--token=abc", 1], "env": {"API_KEY": "${env:K}"}, "cwd": "${workspaceFolder}"},}} // c`)
	f.Add(`{"inputs": [{"id": "t", "password": true, "description": "%{x}"}], "servers": {"r": {"type": "http", "url": "https://u:p@h.example/mcp?key=1", "headers": {"Authorization": "Bearer ${input:t}"}}}}`)
	f.Add(`{"projects": {"/p": {"mcpServers": {"edge": {"serverUrl": "http://localhost:1", "disabled": false}}}}}`)
	f.Fuzz(func(t *testing.T, list string) {
		imported, err := Convert([]byte(list))
		if err != nil {
			return
		}
		if err := config.Compile(&config.Sources{Files: map[string]string{"imported.hcl": imported.HCL}}).Err(); err != nil {
			t.Fatalf("%v\n%s", err, imported.HCL)
		}
	})
}

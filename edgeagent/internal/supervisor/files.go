package supervisor

import (
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/fentaris/fentaris-go/edgeagent/internal/consent"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/statefile"
)

// What the supervisor keeps in the state folder.
const (
	desiredFile     = "desired.json"
	manifestsFolder = "manifests"
	tempFolder      = "tmp"
	logsFolder      = "logs"
)

// Desired is the gateway's last word, kept so that the owner can review it offline.
type Desired struct {
	edgeproto.Desired
	// Received is when it arrived, and what its grace periods count from. It is zero if nothing has.
	Received time.Time `json:"received"`
}

// LoadDesired returns what was last saved. A damaged file counts as none, because the gateway sends it again.
func LoadDesired(stateDir string) Desired {
	desired, _ := statefile.Load[Desired](filepath.Join(stateDir, desiredFile))
	return desired
}

// SaveDesired keeps what has just arrived.
func SaveDesired(stateDir string, arrived edgeproto.Desired) (Desired, error) {
	desired := Desired{arrived, time.Now()}
	return desired, statefile.Save(filepath.Join(stateDir, desiredFile), desired)
}

// LogPath is where an MCP's standard error is kept.
func LogPath(stateDir, mcp string) string {
	return filepath.Join(stateDir, logsFolder, statefile.Name(mcp)+".log")
}

// tempPath is an MCP's temporary folder. It is short because programs put sockets there, whose whole path has about 100
// bytes.
func tempPath(stateDir, mcp string) string {
	sum := sha256.Sum256([]byte(mcp))
	return filepath.Join(stateDir, tempFolder, base32.HexEncoding.EncodeToString(sum[:10]))
}

// Erase removes all that supervisors and their servers have left in a state folder.
func Erase(stateDir string) (err error) {
	for _, name := range []string{desiredFile, consent.ServersFolder, tempFolder, manifestsFolder, logsFolder} {
		err = errors.Join(err, statefile.RemoveTree(filepath.Join(stateDir, name)))
	}
	return err
}

// emptyTemporaryFolders removes what the servers of an earlier run left behind.
func emptyTemporaryFolders(stateDir string) {
	_ = statefile.RemoveTree(filepath.Join(stateDir, tempFolder)) // What stays only takes room.
	// The first release kept them beside each home.
	servers, _ := os.ReadDir(filepath.Join(stateDir, consent.ServersFolder))
	for _, server := range servers {
		_ = statefile.RemoveTree(filepath.Join(stateDir, consent.ServersFolder, server.Name(), tempFolder))
	}
}

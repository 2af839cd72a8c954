// Package operator is the local channel between operator commands and the daemon: a Unix socket and a token, both
// named in a file that only the owner of the state folder can read.
package operator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/go-json-experiment/json"

	"github.com/fentaris/fentaris-go/engine/atomicfile"
)

const (
	fileName   = "operator.json"
	socketName = "operator.sock"
	// maxSocketPath is below the limit of every platform.
	maxSocketPath = 100
)

// Channel says how to reach a running daemon. The token is new at every start.
type Channel struct {
	Socket string `json:"socket"`
	Token  string `json:"token"`
}

// File returns the file that holds the token. It may be a link out of stateDir.
func File(stateDir string) string { return filepath.Join(stateDir, fileName) }

// Find reads the channel that a daemon published in stateDir.
func Find(stateDir string) (Channel, error) {
	var channel Channel
	data, err := os.ReadFile(File(stateDir))
	if err != nil {
		return channel, err
	}
	if err := json.Unmarshal(data, &channel); err != nil {
		return channel, fmt.Errorf("%s in %s is damaged: restart the daemon", fileName, stateDir)
	}
	return channel, nil
}

// Listener accepts operators' connections. Closing it withdraws the channel.
type Listener struct {
	net.Listener
	Token string
	// Unpublished says why no command can find the channel. A full disk does not keep a gateway from serving.
	Unpublished error

	litter []string
}

// Listen publishes a channel in stateDir, which the caller must have locked.
func Listen(ctx context.Context, stateDir string) (*Listener, error) {
	stateDir, err := filepath.Abs(stateDir)
	if err != nil {
		return nil, err
	}
	file, socket := File(stateDir), filepath.Join(stateDir, socketName)
	listener := &Listener{Token: "fnto_" + rand.Text(), litter: []string{file}}
	if len(socket) > maxSocketPath {
		short, err := os.MkdirTemp("", "fentaris-")
		if err != nil {
			return nil, err
		}
		socket = filepath.Join(short, socketName)
		listener.litter = append(listener.litter, short)
	}
	_ = os.Remove(socket) // A crash leaves one behind. If it stays, Listen says so.
	_ = os.Remove(file)   // On a full disk, its room is needed for the new one.
	if listener.Listener, err = (&net.ListenConfig{}).Listen(ctx, "unix", socket); err != nil {
		return nil, fmt.Errorf("open the operator channel: %w", err)
	}
	channel := Channel{Socket: socket, Token: listener.Token}
	err = publish(file, channel)
	if errors.Is(err, syscall.ENOSPC) {
		listener.Unpublished = listener.publishElsewhere(file, channel)
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("publish the operator channel: %w", err), listener.Close())
	}
	return listener, nil
}

func publish(file string, channel Channel) error {
	data, err := json.Marshal(channel)
	if err != nil {
		return err
	}
	return atomicfile.WriteFile(file, data, 0o600)
}

// publishElsewhere makes file a link into the temporary folder. A short link takes no room on its disk.
func (l *Listener) publishElsewhere(file string, channel Channel) error {
	dir, err := os.MkdirTemp("", "fentaris-")
	if err != nil {
		return err
	}
	elsewhere := filepath.Join(dir, fileName)
	l.litter = append(l.litter, elsewhere, dir)
	if err := publish(elsewhere, channel); err != nil {
		return err
	}
	return os.Symlink(elsewhere, file)
}

// Close stops listening and removes what Listen made.
func (l *Listener) Close() error {
	err := l.Listener.Close()
	for _, path := range l.litter {
		_ = os.Remove(path) // What stays behind names a dead socket and a dead token.
	}
	return err
}

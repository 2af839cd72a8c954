package registry

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/fentaris/fentaris-go/engine/statefile"
)

const (
	loopback       = "127.0.0.1"
	maxConnections = 256
	// requestLimit is how long one download may take.
	requestLimit = 30 * time.Minute
)

// Relays holds the relays that are open: one for each private home whose processes need one. The zero value is ready.
type Relays struct {
	mu   sync.Mutex
	open map[string]*relay
	// writing puts the changes to copies in order.
	writing sync.Mutex
}

// relay serves the routes of one private home. Other local programs can connect to it, but cannot guess a route's path.
type relay struct {
	home string
	place
	listener net.Listener
	server   *http.Server
	// users is guarded by the lock of Relays.
	users int

	mu     sync.Mutex
	routes map[string]*route
}

// place is kept from one start to the next, because package managers cache by address.
type place struct {
	Port   int    `json:"port"`
	Secret string `json:"secret"`
}

func (r *Relays) acquire(home string) (*relay, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[home] == nil {
		opened, err := listen(home)
		if err != nil {
			return nil, err
		}
		if r.open == nil {
			r.open = map[string]*relay{}
		}
		r.open[home] = opened
	}
	r.open[home].users++
	return r.open[home], nil
}

// release takes nil too.
func (r *Relays) release(used *relay) {
	if used == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if used.users--; used.users == 0 {
		delete(r.open, used.home)
		_, _ = used.server.Close(), used.listener.Close() // The server may not have taken the listener yet.
	}
}

func listen(home string) (*relay, error) {
	file := home + ".relay.json"
	saved, _ := statefile.Load[place](file) // A damaged one only costs the cache.
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(saved.Port)))
	if err != nil {
		if listener, err = net.Listen("tcp", loopback+":0"); err != nil {
			return nil, err
		}
	}
	if port := listener.Addr().(*net.TCPAddr).Port; port != saved.Port || saved.Secret == "" {
		saved = place{port, rand.Text()}
		_ = statefile.Save(file, saved) // That too.
	}
	r := &relay{home: home, place: saved, listener: listener, routes: map[string]*route{}}
	r.server = &http.Server{
		Handler: r, ReadTimeout: 10 * time.Second, WriteTimeout: requestLimit, IdleTimeout: time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go func() { _ = r.server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	return r, nil
}

// add returns the route's address, which stays the same when its credentials change.
func (r *relay) add(added route) string {
	public := *added.base
	public.User = nil
	name := fmt.Sprintf("%s %d %s %s", added.connection.manager, added.format, added.scope, &public)
	id := hex.EncodeToString(digest([]byte(r.Secret), "path "+name)[:16])
	added.key, added.address = digest([]byte(r.Secret), "key "+name), fmt.Sprintf("http://%s:%d/%s/", loopback, r.Port, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routes[id] = &added
	return added.address
}

func digest(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	id, path, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	r.mu.Lock()
	found := r.routes[id]
	r.mu.Unlock()
	switch {
	case found == nil:
		refuse(w, http.StatusNotFound, "there is no such registry")
	case request.Method != http.MethodGet && request.Method != http.MethodHead:
		refuse(w, http.StatusMethodNotAllowed, onlyPackages)
	default:
		found.serve(w, request, path)
	}
}

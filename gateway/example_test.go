package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/fentaris/fentaris-go/gateway"
)

func ExampleNew() {
	state, err := os.MkdirTemp("", "fentaris")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state)
	ctx, stop := context.WithCancel(context.Background())
	g, err := gateway.New(ctx, gateway.Options{StateDir: state, Dir: "../examples/quickstart", Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- g.Run(ctx) }()

	// Clients connect to g.URL() + "/mcp".
	response, err := http.Get(g.URL() + "/readyz")
	if err != nil {
		log.Fatal(err)
	}
	response.Body.Close()
	fmt.Println(response.Status)

	stop()
	fmt.Println("stopped:", <-stopped)
	// Output:
	// 200 OK
	// stopped: <nil>
}

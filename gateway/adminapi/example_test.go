package adminapi_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func Example() {
	state, err := os.MkdirTemp("", "fentaris")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state)
	ctx, stop := context.WithCancel(context.Background())
	g, err := gateway.New(ctx, gateway.Options{StateDir: state, Dir: "../../examples/quickstart", Listen: "127.0.0.1:0"})
	if err != nil {
		log.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- g.Run(ctx) }()
	defer func() { stop(); <-stopped }()

	// On the gateway's own machine, its state folder gives an operator's rights.
	operator, err := adminapi.Local(state)
	if err != nil {
		log.Fatal(err)
	}
	key, err := adminapi.CreateKey.Call(ctx, operator, adminapi.KeyRequest{User: "alice"})
	if err != nil {
		log.Fatal(err)
	}

	// From elsewhere it takes a credential.
	alice, err := adminapi.Remote(g.URL(), func(context.Context) (string, error) { return key.Token, nil })
	if err != nil {
		log.Fatal(err)
	}
	me, err := adminapi.WhoAmI.Call(ctx, alice, adminapi.None{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(me.User)
	// Output: alice
}

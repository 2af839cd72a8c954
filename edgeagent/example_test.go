package edgeagent_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/fentaris/fentaris-go/edgeagent"
	"github.com/fentaris/fentaris-go/gateway"
	"github.com/fentaris/fentaris-go/gateway/adminapi"
)

func ExampleNew() {
	// A gateway to join, and a token from its operator.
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
	defer func() { stop(); <-stopped }()
	operator, err := adminapi.Local(state)
	if err != nil {
		log.Fatal(err)
	}
	token, err := adminapi.CreateJoinToken.Call(ctx, operator, adminapi.JoinTokenRequest{Owner: "alice"})
	if err != nil {
		log.Fatal(err)
	}

	device := filepath.Join(state, "device")
	agent, err := edgeagent.New(edgeagent.Options{
		StateDir: device, Credentials: edgeagent.FileCredentials(device), Setup: edgeagent.TerminalSetup(nil, io.Discard),
	})
	if err != nil {
		log.Fatal(err)
	}
	joined, err := agent.Join(ctx, edgeagent.JoinRequest{URL: g.URL(), Name: "laptop", Token: token.Token})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(joined.Name, "belongs to", joined.Owner)

	// Nothing runs until the owner has agreed, and agent.Run is called.
	files, err := agent.Setup(ctx, edgeagent.SetupRequest{MCP: "files", Agreed: true, Values: map[string][]string{"workspace": {"."}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(files.MCP, "is", files.Readiness)
	// Output:
	// laptop belongs to alice
	// files is ready
}

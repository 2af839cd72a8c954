package postgres_test

import (
	"context"
	"fmt"
	"os"

	"github.com/fentaris/fentaris-go/gateway/store/postgres"
)

// This needs a server. Give the store to a gateway as Options.Store, with a shared broker.
func ExampleOpen() {
	s, err := postgres.Open(context.Background(), os.Getenv("FENTARIS_DATABASE_URL"), "acme")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer s.Close()
	fmt.Println("several gateways may share it:", s.Describe().Shared)
}

package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/fentaris/fentaris-go/gateway/store/sqlite"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	s, err := sqlite.Open(context.Background(), dir, "acme")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer s.Close()
	fmt.Printf("%+v\n", s.Describe())
	// Output: {Adapter:sqlite Tenant:acme Shared:false}
}

package realpath_test

import (
	"fmt"
	"log"
	"os"

	"github.com/fentaris/fentaris-go/engine/realpath"
)

func Example() {
	folder, err := os.Getwd()
	if err != nil {
		log.Fatal(err)
	}
	root, _ := realpath.Leads(folder)
	for _, name := range []string{"new/file", "../beside"} {
		path, ok := realpath.Leads(root + "/" + name)
		fmt.Println(name, ok && realpath.Within(path, root))
	}
	// Output:
	// new/file true
	// ../beside false
}

package redact_test

import (
	"fmt"

	"github.com/fentaris/fentaris-go/engine/redact"
)

func ExampleRedactor() {
	hide := redact.New("p@ss word")
	fmt.Println(hide.String("GET /?key=p%40ss+word"))
	fmt.Printf("%s\n", hide.JSON([]byte(`{"text":"it is p\u0040ss word"}`)))
	// Output:
	// GET /?key=[redacted]
	// {"text":"it is [redacted]"}
}

func ExampleLine() {
	fmt.Println(redact.Line("files\x1b[2J\nready"))
	// Output: files\x1b[2J\nready
}

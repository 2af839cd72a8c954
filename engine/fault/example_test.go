package fault_test

import (
	"fmt"

	"github.com/fentaris/fentaris-go/engine/fault"
)

func ExampleFrom() {
	lost := fault.New(fault.Unavailable, "the device went away.").With(fault.Details{Indeterminate: true})
	err := fmt.Errorf("write the file: %w", lost)

	failure := fault.From(err, fault.Workload)
	fmt.Println(failure.Code, "may have run:", failure.Details.Indeterminate)
	// Output: EDGE_UNAVAILABLE may have run: true
}

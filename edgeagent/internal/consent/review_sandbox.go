package consent

import (
	"fmt"
	"strings"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
)

// strictTerms describes hosts and limits. Each host is a term, so that a changed recipe shows just those that come and go.
func strictTerms(sandbox catalog.Sandbox) (list []adapter.Term) {
	for _, entry := range sandbox.Hosts {
		list = append(list, adapter.Term{Label: "Host " + entry, Text: hostTerm(entry)})
	}
	if sandbox.FiltersHosts() {
		list = append(list, adapter.Term{Label: "Audit", Text: "the name of each host that it tries, allowed or not, goes to the gateway's audit log"})
	}
	if sandbox.Memory != 0 {
		list = append(list, adapter.Term{Label: "Memory", Text: "at most " + sandbox.MemoryText() + ", with all that it starts"})
	}
	if sandbox.Processes != 0 {
		list = append(list, adapter.Term{Label: "Processes", Text: fmt.Sprintf("at most %d at a time", sandbox.Processes)})
	}
	return list
}

func hostTerm(entry string) string {
	host, _ := catalog.ParseHost(entry) // Only a verified recipe is reviewed.
	what := "that host"
	switch address := host.Network.Addr(); {
	case host.Name == "*":
		what = "every public host"
	case strings.HasPrefix(host.Name, "*."):
		what = "every name below " + host.Name[2:]
	case host.Name == "registry.npmjs.org", host.Name == "pypi.org":
		what = "that registry, or those that you have set up in its place,"
	case host.Name == "localhost", address.IsLoopback():
		what = "this machine's own services"
	case host.Name != "":
	case !host.Network.IsSingleIP():
		what = "every address in that range, even inside your network,"
	default:
		what = "that address, even inside your network,"
	}
	if host.Port == 0 {
		return what + " on ports 80 and 443"
	}
	return fmt.Sprintf("%s on port %d", what, host.Port)
}

package edgeagent

import (
	"slices"
	"strings"
	"testing"

	"github.com/fentaris/fentaris-go/edgeagent/adapter"
	"github.com/fentaris/fentaris-go/engine/catalog"
	"github.com/fentaris/fentaris-go/engine/edgeproto"
	"github.com/fentaris/fentaris-go/engine/fault"
)

func TestNoOneIsAskedAboutHostsOrLimitsThatCannotBeEnforced(t *testing.T) {
	t.Parallel()
	image := &catalog.Install{Container: &catalog.Container{Image: "example/server@sha256:" + strings.Repeat("a", 64)}, Outputs: map[string]string{"server": ""}}
	for name, c := range map[string]struct {
		sandbox   catalog.Sandbox
		container bool
		want      string
	}{
		"hosts":     {sandbox: catalog.Sandbox{NoHosts: true}, want: "sets hosts, which this machine cannot enforce: this platform does not confine servers"},
		"memory":    {sandbox: catalog.Sandbox{Memory: 1 << 30}, want: "sets memory"},
		"processes": {sandbox: catalog.Sandbox{Processes: 8}, want: "sets processes"},
		"container": {sandbox: catalog.Sandbox{Processes: 8}, container: true, want: "not enforced in a container"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startRig(t, func(o *Options) { o.Platform = machine{OS: "linux", Arch: "amd64", Unconfined: !c.container} })
			strict := recipe()
			if strict.Sandbox = c.sandbox; c.container {
				strict.Stdio.Command, strict.Installs = catalog.Template{{Install: "image", Output: "server"}}, map[string]*catalog.Install{"image": image}
			}
			r.gateway.desire(deploy("files", strict))
			if status := r.gateway.await("files", edgeproto.Unenforceable); !strings.Contains(status.Detail, c.want) {
				t.Errorf("its status: %+v", status)
			}
			if err := r.trySetup("files"); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("setup: %v", err)
			}
			if record, err := r.admitter.Store.Get("files"); err != nil || len(record.Consents) > 0 {
				t.Errorf("its record: %+v, %v", record, err)
			}
			reviews, err := r.Reviews(t.Context())
			if err != nil || len(reviews[0].Warnings) != 1 || !strings.Contains(reviews[0].Warnings[0], c.want) {
				t.Errorf("reviews: %+v, %v", reviews, err)
			}
			r.gateway.session("files", strict).refused(fault.Workload, c.want)
		})
	}
}

func TestAReviewShowsHostsAndLimits(t *testing.T) {
	t.Parallel()
	r := startRig(t)
	r.serve(recipe())
	strict := recipe()
	strict.Sandbox = catalog.Sandbox{Hosts: []string{"*.example.com", "localhost:8443"}, Memory: 512 << 20, Processes: 64}
	r.gateway.desire(deploy("files", strict))
	var review adapter.Review
	eventually(t, "the new recipe arrives", func() bool {
		reviews, err := r.Reviews(t.Context())
		must(t, err)
		review = reviews[0]
		return review.Digest == strict.Digest()
	})
	want := []adapter.Change{
		{Label: "Network", Before: "may reach the internet, your network and this machine's own services", After: "reaches only the hosts that are listed"},
		{Label: "Host *.example.com", After: "every name below example.com on ports 80 and 443"},
		{Label: "Host localhost:8443", After: "this machine's own services on port 8443"},
		{Label: "Audit", After: "the name of each host that it tries, allowed or not, goes to the gateway's audit log"},
		{Label: "Memory", After: "at most 512MiB, with all that it starts"},
		{Label: "Processes", After: "at most 64 at a time"},
	}
	if !review.NeedsConsent || !slices.Equal(review.Changes, want) {
		t.Errorf("%+v", review)
	}
}

//go:build unix

package e2e

import (
	"slices"
	"syscall"
)

// soakFault is one kind of fault. It returns once its cause is gone, which may be before calls succeed again.
type soakFault struct {
	name   string
	strike func(victim *soaker)
}

// commonFaults are those that every gateway lives through.
func (s *soak) commonFaults() []soakFault {
	return []soakFault{
		{"an agent is killed", func(u *soaker) {
			u.device.kill()
			u.device.start()
		}},
		{"a device's server crashes", func(u *soaker) { u.crash("ledger") }},
		{"the shared server crashes", func(u *soaker) { u.crash("common") }},
		{"a device's link is closed", func(u *soaker) { s.front.run("edge", "disconnect", u.device.name, "--yes") }},
		s.freezeDevice(func(*device) {}),
		{"the configuration changes", func(*soaker) { s.applyNext() }},
	}
}

// freezeDevice leaves a link open and silent until wait returns and the other users have been served.
func (s *soak) freezeDevice(wait func(*device)) soakFault {
	return soakFault{"a device freezes", func(u *soaker) {
		defer s.freeze(u.device.process)()
		wait(u.device)
		s.awaitSuccess(slices.DeleteFunc(slices.Clone(s.users), func(other *soaker) bool { return other == u })...)
	}}
}

func (s *soak) freezeDeviceUntilStale() soakFault {
	return s.freezeDevice(func(d *device) {
		eventually(s.t, d.name+" is given up", func() bool { return d.inventory().Status != "online" })
	})
}

func (s *soak) freeze(p *process) (thaw func()) {
	must(s.t, p.cmd.Process.Signal(syscall.SIGSTOP))
	return func() { must(s.t, p.cmd.Process.Signal(syscall.SIGCONT)) }
}

func (s *soak) applyNext() {
	next := s.configOf(s.version.Load() + 1)
	if s.front.adapt != nil {
		next = s.front.adapt(next)
	}
	s.front.run("apply", configDir(s.t, next), "--yes")
	s.version.Add(1)
}

// killGateway kills one of the gateways just after writes were acknowledged.
func (s *soak) killGateway(among ...*daemon) soakFault {
	return soakFault{"a gateway is killed", func(*soaker) {
		g := among[s.random.IntN(len(among))]
		s.applyNext()
		s.changeKeys()
		g.kill()
		// Unlike start, this leaves alone the address that the load balancer is reading.
		g.process = g.background(append([]string{"serve", g.dir, "--listen", g.listen}, g.flags...)...)
		g.await("msg=serving")
		s.awaitCluster()
	}}
}

// freezeGateway wakes a gateway after the others have given it up, with the requests that reached it meanwhile.
func (s *soak) freezeGateway(among ...*daemon) soakFault {
	return soakFault{"a gateway freezes", func(*soaker) {
		defer s.awaitCluster()
		defer s.freeze(among[s.random.IntN(len(among))].process)()
		s.gateways[0].awaitCheck("broker", "healthy", "gateways: 2")
	}}
}

func (s *soak) restart(name string, which *server) soakFault {
	return soakFault{name + " restarts", func(*soaker) {
		which.stop()
		which.start()
		s.awaitCluster()
	}}
}

// awaitCluster waits until several gateways are whole again, since the next fault may need an operator's command.
func (s *soak) awaitCluster() {
	if len(s.gateways) == 1 {
		return
	}
	for _, g := range s.gateways {
		g.awaitCheck("broker", "healthy", "gateways: 3")
		eventually(s.t, "it answers an operator", func() bool { return g.try("key", "list").code == 0 })
	}
}

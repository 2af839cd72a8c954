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
		{"authorizations are revoked", func(*soaker) {
			for _, u := range s.users {
				u.revokeSpare()
			}
		}},
		{"the tracker refuses good tokens", func(*soaker) {
			for _, u := range s.users {
				u.refuseToken()
			}
		}},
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

func (s *soak) killGateway(among ...*daemon) soakFault {
	return soakFault{"a gateway is killed", func(u *soaker) { s.killAfterWrites(u, among[s.random.IntN(len(among))]) }}
}

func (s *soak) killEveryGateway() soakFault {
	return soakFault{"every gateway is killed", func(u *soaker) { s.killAfterWrites(u, s.gateways...) }}
}

// killAfterWrites kills gateways just after writes were acknowledged, and after refreshes whose answers never arrive.
func (s *soak) killAfterWrites(victim *soaker, gateways ...*daemon) {
	s.applyNext()
	s.changeKeys()
	victim.revokeSpare()
	victim.relabel()
	func() {
		for _, u := range s.users {
			defer u.oauth.loseAnswer()()
		}
		s.kill(gateways)
	}()
	s.revive(gateways)
}

// killInRefresh loses a token that the provider has rotated, which is the one fault that may end an account.
func (s *soak) killInRefresh() soakFault {
	return soakFault{"every gateway is killed during a refresh", func(u *soaker) {
		connections := u.account.connections.Load()
		release := u.holdRefresh()
		s.kill(s.gateways)
		release()
		s.revive(s.gateways)
		u.await("has connected again", func() bool { return u.account.connections.Load() > connections })
	}}
}

func (s *soak) kill(gateways []*daemon) {
	for _, g := range gateways {
		g.kill()
		s.killedLogs.WriteString(g.log())
	}
}

func (s *soak) revive(gateways []*daemon) {
	for _, g := range gateways {
		// Unlike start, this leaves alone the address that the load balancer is reading.
		g.process = g.background(append([]string{"serve", g.dir, "--listen", g.listen}, g.flags...)...)
	}
	for _, g := range gateways {
		g.await("msg=serving")
	}
	s.tracker.kills.Add(1)
	s.awaitCluster()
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

// stopBeforeStoring takes the database away from a rotated token and a labelled result, which must both wait for it.
func (s *soak) stopBeforeStoring(postgres *server) soakFault {
	return soakFault{"PostgreSQL stops before a token and a label are stored", func(u *soaker) {
		u.clearLabels()
		release := u.holdRefresh()
		postgres.stop()
		release()
		for _, c := range u.callers() {
			c.read("common")
		}
		postgres.start()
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

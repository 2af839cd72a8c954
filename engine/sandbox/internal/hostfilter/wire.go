package hostfilter

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"time"
)

// Door is how a sandbox's broker reaches its filter. Any local program can connect to the address, and the key keeps
// them out. It gives the server itself nothing, since each connection is judged.
type Door struct {
	Address netip.AddrPort
	Key     [16]byte
}

// Verdict is what becomes of a connection that a server asks for.
type Verdict byte

const (
	// Refused is not made.
	Refused Verdict = iota
	// Direct is made as it was asked for. Its destination is on loopback.
	Direct
	// Relayed is made to the Door, and starts with its Greeting.
	Relayed
)

// greeting starts each connection to a Door. One that asks is answered with a Verdict, and another may follow it.
type greeting struct {
	Key     [16]byte
	Asks    bool
	Address [16]byte
	Port    uint16
}

func (g greeting) destination() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16(g.Address).Unmap(), g.Port)
}

func (d Door) encode(destination netip.AddrPort, asks bool) []byte {
	encoded, _ := binary.Append(nil, binary.BigEndian, greeting{d.Key, asks, destination.Addr().As16(), destination.Port()}) // Its size is fixed.
	return encoded
}

// Greeting returns the first bytes of a relayed connection.
func (d Door) Greeting(destination netip.AddrPort) []byte { return d.encode(destination, false) }

// Asker asks a filter for verdicts, one at a time.
type Asker struct {
	Door
	conn net.Conn
}

// Ask refuses whatever the filter does not answer.
func (a *Asker) Ask(destination netip.AddrPort) Verdict {
	var verdict [1]byte
	var err error
	if a.conn == nil {
		if a.conn, err = net.DialTimeout("tcp", a.Address.String(), greetingWait); err != nil {
			return Refused
		}
	}
	_ = a.conn.SetDeadline(time.Now().Add(greetingWait)) // A connection that is closed fails below.
	if _, err = a.conn.Write(a.encode(destination, true)); err == nil {
		_, err = io.ReadFull(a.conn, verdict[:])
	}
	if err != nil {
		_ = a.conn.Close()
		a.conn = nil
	}
	return Verdict(verdict[0])
}

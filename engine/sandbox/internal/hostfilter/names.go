package hostfilter

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// The stand-ins are 198.19.240.0/20, which is set aside for tests of networks and leads nowhere.
	firstStandIn = 198<<24 | 19<<16 | 240<<8
	maxStandIns  = 1 << 12

	maxQueryBytes = 1024
	queryWait     = 30 * time.Second
	standInTTL    = 60
)

// names is the resolver of a server that ignores the proxy. It asks no one, so no lookup carries anything out. It gives
// each name an address that stands in for it, and the filter judges the name when the server connects there.
type names struct {
	mu sync.Mutex
	// ring holds the newest, by the number of their stand-in. Count is how many there have been.
	ring    []target
	count   int
	numbers map[string]int
}

func (n *names) standIn(to target) (address [4]byte) {
	n.mu.Lock()
	defer n.mu.Unlock()
	number, known := n.numbers[to.Name]
	if !known {
		number = n.count % maxStandIns
		if n.count++; n.numbers == nil {
			n.numbers = map[string]int{}
		}
		if number == len(n.ring) {
			n.ring = append(n.ring, target{})
		}
		delete(n.numbers, n.ring[number].Name)
		n.ring[number], n.numbers[to.Name] = to, number
	}
	binary.BigEndian.PutUint32(address[:], firstStandIn+uint32(number))
	return address
}

// targetAt returns the host that a server means by an address.
func (n *names) targetAt(destination netip.AddrPort) target {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address := destination.Addr(); address.Is4() {
		if number := binary.BigEndian.Uint32(address.AsSlice()) - firstStandIn; number < uint32(len(n.ring)) {
			named := n.ring[number]
			named.Port = destination.Port()
			return named
		}
	}
	return target{Host: hostAt(destination)}
}

// serve speaks DNS over TCP.
func (n *names) serve(conn net.Conn) {
	for conn.SetDeadline(time.Now().Add(queryWait)) == nil {
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxQueryBytes {
			return
		}
		var query dnsmessage.Message
		encoded := make([]byte, size)
		if _, err := io.ReadFull(conn, encoded); err != nil || query.Unpack(encoded) != nil || len(query.Questions) != 1 {
			return
		}
		encoded, err := n.answer(query.ID, query.Questions[0]).Pack()
		if err != nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(encoded))), encoded...)); err != nil {
			return
		}
	}
}

func (n *names) answer(id uint16, question dnsmessage.Question) *dnsmessage.Message {
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: id, Response: true, RecursionDesired: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	switch to := parseTarget(question.Name.String(), "443"); {
	case to.Name == "":
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: standInTTL},
			Body:   &dnsmessage.AResource{A: n.standIn(to)},
		}}
	}
	return reply
}

package main

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/weft-fabric/weft/sys/verbs"
)

// ibv_rc_pingpong swaps two C strings of this shape over TCP, client first. The client then says done.
const (
	addressFormat = "%04x:%06x:%06x:%x\x00"
	addressSize   = 4 + 1 + 6 + 1 + 6 + 1 + 32 + 1
	done          = "done\x00"
)

// address is what one queue pair must know of the other.
type address struct {
	lid         uint16
	qpn, packet uint32 // packet is the first sequence number
	gid         verbs.Gid
}

func (a address) write(conn net.Conn) error {
	_, err := fmt.Fprintf(conn, addressFormat, a.lid, a.qpn, a.packet, a.gid.Raw()[:])
	return err
}

// meet reads the peer's address and connects q to it.
func meet(conn net.Conn, q *queuePair) error {
	text := make([]byte, addressSize)
	if _, err := io.ReadFull(conn, text); err != nil {
		return err
	}
	var peer address
	var gid []byte
	_, err := fmt.Sscanf(string(text), addressFormat, &peer.lid, &peer.qpn, &peer.packet, &gid)
	if err != nil || copy(peer.gid.Raw()[:], gid) != len(peer.gid.Raw()) {
		return fmt.Errorf("%q is not a queue pair's address", text)
	}
	return q.connect(peer)
}

func greet(conn net.Conn, q *queuePair) error {
	if err := q.address.write(conn); err != nil {
		return err
	}
	if err := meet(conn, q); err != nil {
		return err
	}
	_, err := io.WriteString(conn, done)
	return err
}

// answer connects before it replies, so the client's first message finds q ready.
func answer(conn net.Conn, q *queuePair) error {
	if err := meet(conn, q); err != nil {
		return err
	}
	if err := q.address.write(conn); err != nil {
		return err
	}
	reply := make([]byte, len(done))
	if _, err := io.ReadFull(conn, reply); err != nil || string(reply) != done {
		return errors.Join(errors.New("the client did not confirm"), err)
	}
	return nil
}

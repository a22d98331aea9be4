//go:build linux

package faults

import (
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// The sides of a handshake speak in turns, the dialer first.
const (
	turnOffer = 6
	turnReady = 8
)

// relay carries one handshake to a listener, and shows each turn to pass, which
// may hold it up or change it. It returns the address to dial.
func relay(t testing.TB, to string, pass func(turn int, data []byte) []byte) string {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })

	var mu sync.Mutex
	var turn int
	carry := func(from, to net.Conn, parity int) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			mu.Lock()
			if turn%2 != parity {
				turn++
			}
			now := turn
			mu.Unlock()
			if _, err := to.Write(pass(now, buffer[:n])); err != nil {
				return
			}
		}
	}
	go func() {
		dialer, err := socket.Accept()
		if err != nil {
			return
		}
		listener, err := net.Dial("tcp", to)
		if err != nil {
			_ = dialer.Close()
			return
		}
		go carry(dialer, listener, 1)
		carry(listener, dialer, 0)
	}()
	return socket.Addr().String()
}

// checkpoint is a relay that holds one turn of the handshake back.
type checkpoint struct {
	contact
	reached chan struct{}
	release func()
}

func holdAt(t testing.TB, to contact, held int) checkpoint {
	released := make(chan struct{})
	c := checkpoint{contact: to, reached: make(chan struct{}), release: sync.OnceFunc(func() { close(released) })}
	t.Cleanup(c.release)
	arrive := sync.OnceFunc(func() { close(c.reached) })
	c.Listen = relay(t, to.Listen, func(turn int, data []byte) []byte {
		if turn == held {
			arrive()
			<-released
		}
		return data
	})
	return c
}

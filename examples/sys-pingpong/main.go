// Sys-pingpong bounces a message between two processes over libfabric's tcp provider,
// on loopback, using package sys alone.
//
//	sys-pingpong            prints its address, then answers one client
//	sys-pingpong ADDRESS    is that client
package main

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"time"
)

const rounds = 1000

func main() {
	if len(os.Args) > 2 {
		fmt.Fprintln(os.Stderr, "usage: sys-pingpong [ADDRESS]")
		os.Exit(2)
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sys-pingpong:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	e, err := open()
	if err != nil {
		return err
	}
	defer e.close()
	if len(args) == 0 {
		return answer(e)
	}
	return ask(e, args[0])
}

// answer echoes the client's messages, the first of which is the client's address.
func answer(e *endpoint) error {
	fmt.Printf("address %x\n", e.name)
	for round := range 1 + rounds {
		message, err := e.receive()
		if err == nil && round == 0 {
			err = e.setPeer(message)
		}
		if err == nil {
			err = e.send(message)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func ask(e *endpoint, server string) error {
	name, err := hex.DecodeString(server)
	if err != nil {
		return fmt.Errorf("the server's address: %w", err)
	}
	if err := e.setPeer(name); err != nil {
		return err
	}
	if err := roundTrip(e, e.name); err != nil {
		return err
	}
	start := time.Now()
	for round := range rounds {
		if err := roundTrip(e, fmt.Appendf(nil, "ping %d", round)); err != nil {
			return err
		}
	}
	fmt.Printf("%d round trips, %v each\n", rounds, time.Since(start)/rounds)
	return nil
}

func roundTrip(e *endpoint, message []byte) error {
	if err := e.send(message); err != nil {
		return err
	}
	echo, err := e.receive()
	if err == nil && !bytes.Equal(echo, message) {
		err = fmt.Errorf("sent %q, and %q came back", message, echo)
	}
	return err
}

// Command verbs-pingpong bounces a message over a reliable-connected queue pair,
// using package verbs alone. Either side can be rdma-core's ibv_rc_pingpong.
//
//	verbs-pingpong -g 1 -listen 10.0.0.1:18515    # or: ibv_rc_pingpong -g 1
//	verbs-pingpong -g 1 10.0.0.1:18515            # or: ibv_rc_pingpong -g 1 10.0.0.1
//
// Both sides need the same -s and -n. RoCE needs -g, the index of a GID.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

// patience bounds each wait for a peer that has connected.
const patience = 30 * time.Second

type options struct {
	device           string
	gidIndex         int
	size, iterations int
}

func main() {
	var o options
	flag.StringVar(&o.device, "d", "", "`device` to use (default: the first)")
	flag.IntVar(&o.gidIndex, "g", -1, "`index` of the local GID; -1 addresses by LID")
	flag.IntVar(&o.size, "s", 4096, "message size, in `bytes`")
	flag.IntVar(&o.iterations, "n", 1000, "`number` of round trips")
	listen := flag.String("listen", "", "be the server, on this TCP `address`")
	flag.Parse()

	var err error
	switch {
	case o.size < 1 || o.size > 1<<30 || o.iterations < 1 || o.gidIndex > 255:
		err = errors.New("-s must be from 1 byte to 1 GiB, -n at least 1, and -g at most 255")
	case *listen != "" && flag.NArg() == 0:
		var listener net.Listener
		if listener, err = net.Listen("tcp", *listen); err == nil {
			err = serve(o, listener, os.Stdout)
		}
	case *listen == "" && flag.NArg() == 1:
		err = dial(o, flag.Arg(0), os.Stdout)
	default:
		err = errors.New("give either -listen HOST:PORT or the server's HOST:PORT")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "verbs-pingpong:", err)
		os.Exit(1)
	}
}

// serve echoes one client's messages.
func serve(o options, listener net.Listener, out io.Writer) error {
	defer listener.Close()
	return run(o, listener.Accept, answer, out, func(q *queuePair, _ int) error {
		if err := q.awaitMessage(); err != nil {
			return err
		}
		copy(q.outbox, q.inbox)
		return q.send()
	})
}

// dial sends a different message each time, and checks its echo.
func dial(o options, server string, out io.Writer) error {
	connect := func() (net.Conn, error) { return net.DialTimeout("tcp", server, patience) }
	return run(o, connect, greet, out, func(q *queuePair, round int) error {
		for i := range q.outbox {
			q.outbox[i] = byte(round + i)
		}
		if err := q.send(); err != nil {
			return err
		}
		if err := q.awaitMessage(); err != nil {
			return err
		}
		if !bytes.Equal(q.inbox, q.outbox) {
			return errors.New("the echo differs from the message")
		}
		return nil
	})
}

func run(o options, connect func() (net.Conn, error), exchange func(net.Conn, *queuePair) error,
	out io.Writer, roundTrip func(q *queuePair, round int) error,
) (err error) {
	q := new(queuePair)
	defer func() { err = errors.Join(err, q.close()) }()
	if err := q.open(o); err != nil {
		return err
	}
	conn, err := connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := errors.Join(conn.SetDeadline(time.Now().Add(patience)), exchange(conn, q)); err != nil {
		return fmt.Errorf("exchange addresses: %w", err)
	}

	start := time.Now()
	for round := range o.iterations {
		if err := roundTrip(q, round); err != nil {
			return fmt.Errorf("round trip %d: %w", round+1, err)
		}
	}
	fmt.Fprintf(out, "%d round trips of %d bytes, %v each\n", o.iterations, o.size, time.Since(start)/time.Duration(o.iterations))
	return nil
}

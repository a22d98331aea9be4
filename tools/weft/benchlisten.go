package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft-fabric/weft/tools/bench/trial"
	"github.com/weft-fabric/weft/tools/weft/internal/bench"
)

// admissionLimit is how long a caller has to pass the handshake, while later ones wait.
const admissionLimit = 20 * time.Second

// credentials reads those of a benchmark between two hosts.
func (f *benchFlags) credentials(c *bench.Contender) (err error) {
	switch {
	case f.connect != "":
		// The fabric's handshake goes to an IP address, and the certificate is for what the user typed.
		if f.access.wantsTLS() && f.access.serverName == "" {
			f.access.serverName, _, _ = net.SplitHostPort(f.connect)
		}
		c.Credentials, err = f.access.dialOptions(c.Logger)
	case f.listen == "":
		err = f.access.refuseFlags("--listen or --connect")
	case !f.spawned:
		c.Credentials, _, err = f.access.listenOptions(c.Logger)
	}
	return err
}

// serveAdmitted is the target of the first caller to pass the handshake. Until then nothing is allocated or run for one.
func (f *benchFlags) serveAdmitted(ctx context.Context, c bench.Contender, out, profile io.Writer) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.listen)
	if err != nil {
		return err
	}
	closeListener := trial.CloseWith(ctx, listener)
	defer func() { _ = closeListener() }() // A connection does not depend on it.
	fmt.Fprintf(out, "%s%s\n", listeningPrefix, listener.Addr())
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		attempt, cancel := context.WithCancelCause(ctx)
		patience := time.AfterFunc(admissionLimit, func() { cancel(fmt.Errorf("no handshake within %v", admissionLimit)) })
		admitted := false
		c.Admitted = func() {
			if admitted = patience.Stop(); admitted {
				_ = listener.Close() // A second caller is refused, and not left waiting.
			}
		}
		err = trial.ServeConn(attempt, c, conn, profile)
		patience.Stop()
		cancel(nil)
		if admitted || ctx.Err() != nil {
			return err
		}
		c.Logger.Warn("turned a peer away", "peer", conn.RemoteAddr(), "reason", err)
	}
}

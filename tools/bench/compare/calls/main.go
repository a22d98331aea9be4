// Calls measures sdk/rpc between two processes on loopback: one caller against a
// bare round trip of messages, and many against gRPC's unary calls over TCP. The
// contenders take turns in short rounds, and each ratio is the median of the rounds'.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

const (
	size        = 64
	manyCallers = 64
	loopback    = "127.0.0.1:0"

	maxLatencyRatio = 1.3
	minRateRatio    = 5.0
)

func main() {
	server := flag.Bool("server", false, "be the other process")
	rounds := flag.Int("rounds", 31, "how many turns each contender gets")
	turn := flag.Duration("turn", 100*time.Millisecond, "the length of a turn")
	flag.Parse()
	if err := run(*server, max(*rounds, 1), *turn); err != nil {
		log.Fatal(err)
	}
}

func run(server bool, rounds int, turn time.Duration) error {
	// Weft's calls carry this deadline, as a program's would. gRPC's are spared one.
	ctx, cancel := context.WithTimeout(context.Background(), time.Hour)
	defer cancel()
	cfg, err := config.Config{Bind: "127.0.0.1"}.WithEnv()
	if err != nil {
		return err
	}
	node, err := sdk.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	if server {
		return serve(node)
	}
	addresses, stop, err := startServer()
	if err != nil {
		return err
	}
	defer stop()
	bare, bareErr := dialBare(ctx, node, addresses[0])
	weft, weftErr := dialRPC(ctx, node, addresses[1])
	grpc, grpcErr := dialGRPC(addresses[2])
	if err := errors.Join(bareErr, weftErr, grpcErr); err != nil {
		return err
	}

	one, err := compare(bare, weft, 1, rounds, turn)
	if err != nil {
		return err
	}
	many, err := compare(weft, grpc, manyCallers, rounds, turn)
	if err != nil {
		return err
	}
	fmt.Printf("%d B each way on %v, %d rounds\n", size, node.Provider(), rounds)
	fmt.Printf("1 caller: rpc %.1f µs, bare round trip %.1f µs; %s; target at most %v: %s\n",
		1e6/median(one.second), 1e6/median(one.first), one, maxLatencyRatio, verdict(median(one.ratios) <= maxLatencyRatio))
	fmt.Printf("%d callers: rpc %.0f calls/s, gRPC %.0f calls/s; %s; target at least %v: %s\n",
		manyCallers, median(many.first), median(many.second), many, minRateRatio, verdict(median(many.ratios) >= minRateRatio))
	return nil
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// serve prints the three servers' addresses, and runs until its input ends.
func serve(node *sdk.Node) error {
	bare, bareErr := serveBare(node)
	weft, weftErr := serveRPC(node)
	grpc, grpcErr := serveGRPC()
	if err := errors.Join(bareErr, weftErr, grpcErr); err != nil {
		return err
	}
	fmt.Println(bare, weft, grpc)
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func startServer() (addresses [3]string, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return addresses, nil, err
	}
	child := exec.Command(self, "--server")
	child.Stderr = os.Stderr
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr, child.Start()); err != nil {
		return addresses, nil, err
	}
	_, err = fmt.Fscanln(out, &addresses[0], &addresses[1], &addresses[2])
	return addresses, func() { _ = in.Close(); _ = child.Wait() }, err
}

// echo sends a request and returns the reply.
type echo func(request []byte) ([]byte, error)

// comparison has each round's two rates, and the first over the second, each sorted.
type comparison struct{ first, second, ratios []float64 }

func (c comparison) String() string {
	n := len(c.ratios)
	return fmt.Sprintf("ratio %.2f (quartiles %.2f to %.2f)", median(c.ratios), c.ratios[n/4], c.ratios[3*n/4])
}

func median(sorted []float64) float64 { return sorted[len(sorted)/2] }

func compare(first, second echo, callers, rounds int, turn time.Duration) (c comparison, err error) {
	for round := -1; round < rounds; round++ { // The first only warms up.
		a, errA := rate(first, callers, turn)
		b, errB := rate(second, callers, turn)
		if err := errors.Join(errA, errB); err != nil {
			return c, err
		}
		if round >= 0 {
			c.first, c.second, c.ratios = append(c.first, a), append(c.second, b), append(c.ratios, a/b)
		}
	}
	slices.Sort(c.first)
	slices.Sort(c.second)
	slices.Sort(c.ratios)
	return c, nil
}

// rate returns the calls a second that these callers make, and checks every reply.
func rate(call echo, callers int, turn time.Duration) (float64, error) {
	var calls atomic.Int64
	var over atomic.Bool
	var running sync.WaitGroup
	errs, began := make([]error, callers), time.Now()
	time.AfterFunc(turn, func() { over.Store(true) })
	for i := range callers {
		running.Go(func() {
			request, n := bytes.Repeat([]byte{byte(i)}, size), int64(0)
			for ; errs[i] == nil && (n == 0 || !over.Load()); n++ {
				request[0]++
				if reply, err := call(request); err != nil || !bytes.Equal(reply, request) {
					errs[i] = errors.Join(errors.New("a call did not get its bytes back"), err)
				}
			}
			calls.Add(n)
		})
	}
	running.Wait()
	return float64(calls.Load()) / time.Since(began).Seconds(), errors.Join(errs...)
}

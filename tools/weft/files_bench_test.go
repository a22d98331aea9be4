//go:build linux && cgo

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// rivalRoles are what people use in place of weft. Each sender takes an address
// and a path, and each receiver a path.
var rivalRoles = rig.Roles{
	"copy-send": dialling(func(conn *os.File, path string) error {
		file, err := os.Open(path)
		if err == nil {
			err = overTCP(conn, func(conn net.Conn) (int64, error) { return io.Copy(conn, file) })
		}
		return err
	}),
	"copy-recv": accepting(func(conn *os.File, path string) error {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		return errors.Join(overTCP(conn, func(conn net.Conn) (int64, error) { return io.Copy(file, conn) }), file.Sync(), file.Close())
	}),
	"tar-send": dialling(func(conn *os.File, dir string) error {
		tar := exec.Command("tar", "-C", dir, "-c", ".")
		tar.Stdout = conn
		return tar.Run()
	}),
	"tar-recv": accepting(func(conn *os.File, dir string) error {
		defer syscall.Sync()
		tar := exec.Command("tar", "-C", dir, "-x")
		tar.Stdin = conn
		return errors.Join(os.Mkdir(dir, 0o755), tar.Run())
	}),
}

// overTCP gives io.Copy a *net.TCPConn, with which it uses sendfile and splice.
func overTCP(socket *os.File, move func(net.Conn) (int64, error)) error {
	conn, err := net.FileConn(socket)
	if err == nil {
		_, err = move(conn)
	}
	return err
}

func dialling(send func(*os.File, string) error) func(*rig.Parent) error {
	return func(p *rig.Parent) error {
		conn, err := net.Dial("tcp", p.Args[0])
		return withSocket(conn, err, p.Args[1], send)
	}
}

func accepting(receive func(*os.File, string) error) func(*rig.Parent) error {
	return func(p *rig.Parent) error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		p.Send("%s%s", listeningPrefix, listener.Addr())
		conn, err := listener.Accept()
		return withSocket(conn, err, p.Args[0], receive)
	}
}

func withSocket(conn net.Conn, err error, path string, use func(*os.File, string) error) error {
	if err != nil {
		return err
	}
	socket, err := conn.(*net.TCPConn).File()
	if err != nil {
		return err
	}
	return use(socket, path)
}

// contender makes a copy at out, and returns how long that took.
type contender func(out string) time.Duration

// untilBothExit times a transfer from the sender's start, with the receiver listening.
func untilBothExit(b *testing.B, recv *rig.Child, start func(address string) *rig.Child) time.Duration {
	address, began := recv.Expect("listening on"), time.Now()
	require.NoError(b, start(address).Wait())
	require.NoError(b, recv.Wait())
	return time.Since(began)
}

func byRival(b *testing.B, name, in string) contender {
	return func(out string) time.Duration {
		return untilBothExit(b, rig.Start(b, name+"-recv", rig.Args(out)), func(address string) *rig.Child {
			return rig.Start(b, name+"-send", rig.Args(address, in))
		})
	}
}

func bySend(b *testing.B, in string) contender {
	return func(out string) time.Duration {
		return untilBothExit(b, startWeft(b, nil, "recv", "--listen", "127.0.0.1:0", out), func(address string) *rig.Child {
			return startWeft(b, nil, "send", "--to", address, in)
		})
	}
}

// race runs the two in turn, each going first in every other round, and checks
// each copy. It reports their median times, and the median of base's over
// subject's, which must reach target.
func race(b *testing.B, in string, target float64, base, subject contender) {
	want := describe(b, in)
	var seconds [2][]float64
	var ratios []float64
	for round := 0; b.Loop(); round++ {
		for turn := range 2 {
			who := (round + turn) % 2
			out := filepath.Join(b.TempDir(), "out")
			syscall.Sync()
			seconds[who] = append(seconds[who], []contender{base, subject}[who](out).Seconds())
			require.Equal(b, want, describe(b, out))
			// ext4 is slow to make files for some seconds after many were removed, so only large ones go now.
			if len(want) < 100 {
				require.NoError(b, os.RemoveAll(out))
			}
		}
		ratios = append(ratios, seconds[0][round]/seconds[1][round])
	}
	b.Logf("seconds: baseline %.2f, weft %.2f", seconds[0], seconds[1])
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds[0]), "s-baseline")
	b.ReportMetric(median(seconds[1]), "s-weft")
	b.ReportMetric(median(ratios), "x-rate")
	b.ReportMetric(target, "x-target")
	if median(ratios) < target {
		b.Logf("MISSED: %.2f of the baseline's rate, and the target is %.2f", median(ratios), target)
	}
}

func BenchmarkFilesOneGibibyteAgainstCopy(b *testing.B) {
	in := filepath.Join(b.TempDir(), "in")
	require.NoError(b, writeRandom(b.Context(), in, 1<<30))
	race(b, in, 1, byRival(b, "copy", in), bySend(b, in))
}

func BenchmarkFilesTenThousandSmallAgainstTar(b *testing.B) {
	in := smallFiles(b, 10_000, 4<<10)
	race(b, in, 0.5, byRival(b, "tar", in), bySend(b, in))
}

func BenchmarkFilesTwoSourcesAgainstOne(b *testing.B) {
	in, puller := b.TempDir(), rig.NewNamespace(b)
	require.NoError(b, writeRandom(b.Context(), filepath.Join(in, "weights"), 512<<20))
	var sources []string
	for subnet := range uint8(2) {
		host := rig.NewNamespace(b)
		there, here := rig.Connect(host, puller, subnet+1)
		there.Shape(rig.Gbit)
		here.Shape(rig.Gbit)
		serve := rig.Start(b, "weft", rig.In(host), rig.Args("serve", "--allow-anyone", "--listen", there.Addr.String()+":0", in))
		sources = append(sources, serve.Expect("listening on"))
	}
	from := func(sources []string) contender {
		return func(out string) time.Duration {
			began := time.Now()
			require.NoError(b, rig.Start(b, "weft", rig.In(puller), rig.Args("pull"), rig.Args(sources...), rig.Args(out)).Wait())
			return time.Since(began)
		}
	}
	race(b, in, 1.8, from(sources[:1]), from(sources))
}

// smallFiles returns a folder of count different files, a hundred to a folder.
func smallFiles(t testing.TB, count, size int) string {
	t.Helper()
	top, padding := t.TempDir(), randomBytes(size)
	for i := range count {
		path := filepath.Join(top, fmt.Sprint(i/100), fmt.Sprint("file-", i))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, append(fmt.Append(nil, i), padding...)[:size], 0o644))
	}
	return top
}

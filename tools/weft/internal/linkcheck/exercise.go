package linkcheck

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weft-fabric/weft/sdk"
)

const (
	smallMessage = 64
	largeMessage = 1 << 20
	fileSize     = 64 << 10
	pageSize     = 16 << 10

	notice sdk.Notice = 1
)

var errWrongData = errors.New("the bytes that arrived differ from those that were sent")

func fill(data []byte, seed uint64) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], seed)
	_, _ = rand.NewChaCha8(key).Read(data) // It never fails.
}

// initiator is the dialling side's node in one round.
type initiator struct {
	*checker
	target       *sdk.Peer
	local        *sdk.Region
	window, file *sdk.Remote
}

// An exercise does one operation on fresh bytes and checks its effect. It returns how long the operation alone took.
type exercise struct {
	name string
	// bytes is what one moves. With none, the time is reported in place of a rate.
	bytes int
	once  func(context.Context) (time.Duration, error)
}

// exercise returns the figures of the operations that worked, up to the first that did not.
func (c *checker) exercise(ctx context.Context, r round, offer note) (lines []string, err error) {
	node, err := sdk.Open(ctx, r.configure(c.Config), sdk.WithLogger(c.Log))
	if err != nil {
		return nil, err
	}
	in := initiator{checker: c}
	defer func() {
		if err = errors.Join(err, node.Close()); in.local != nil {
			err = errors.Join(err, in.local.Close())
		}
	}()
	if in.local, err = node.Alloc(r.Size); err != nil {
		return nil, err
	}
	if err := in.connect(ctx, node, offer); err != nil {
		return nil, err
	}
	for _, group := range in.exercises() {
		var figures []string
		for _, e := range group {
			var figure string
			if figure, err = in.measure(ctx, e); err != nil {
				err = fmt.Errorf("%s: %w", e.name, err)
				break
			}
			figures = append(figures, e.name+" "+figure)
		}
		if figures != nil {
			lines = append(lines, strings.Join(figures, ", "))
		}
		if err != nil {
			return lines, err
		}
	}
	if err := in.revoke(ctx); err != nil {
		return lines, fmt.Errorf("revoke: %w", err)
	}
	stats := node.Stats()
	var used []string
	for _, d := range stats.Devices {
		if d.Bytes > 0 {
			used = append(used, d.Device.Name)
		}
	}
	lines = append(lines, fmt.Sprintf("revoke works; %v endpoints on %s; %d packets sent again", in.target.Endpoint(), strings.Join(used, ", "), stats.Resends))
	if stats.LinksLost > 0 {
		return lines, fmt.Errorf("links that failed on the way: %d", stats.LinksLost)
	}
	return lines, nil
}

func (in *initiator) connect(ctx context.Context, node *sdk.Node, offer note) (err error) {
	ctx, cancel := within(ctx, stepLimit)
	defer cancel()
	if in.target, err = node.Dial(ctx, in.address, in.Credentials...); err != nil {
		return err
	}
	if in.window, err = in.target.Attach(ctx, offer.Window); err == nil {
		in.file, err = in.target.Attach(ctx, offer.File)
	}
	return err
}

// exercises are grouped as they are printed.
func (in *initiator) exercises() [][]exercise {
	size, word32, word64 := in.local.Len(), in.window.Word32(0), in.window.Word64(0)
	return [][]exercise{{
		{"round trip", 0, in.echo(smallMessage)},
		{"1 MiB messages", 2 * largeMessage, in.echo(largeMessage)},
		{"write with notice", size, in.writeWithNotice},
		{"flush", 0, in.flush},
	}, {
		{"write", size, in.write},
		{"read", size, in.read},
		{"write pages", size, in.writePages},
		{"read pages", size, in.readPages},
	}, {
		{fmt.Sprintf("32-bit atomics (%v)", word32.Method(sdk.AtomicAdd)), 0, atomics(in, word32)},
		{fmt.Sprintf("64-bit atomics (%v)", word64.Method(sdk.AtomicAdd)), 0, atomics(in, word64)},
	}}
}

// measure leaves out the first run, which pays for connections and registrations.
func (in *initiator) measure(ctx context.Context, e exercise) (string, error) {
	ctx, cancel := within(ctx, in.span+stepLimit)
	defer cancel()
	if _, err := e.once(ctx); err != nil {
		return "", err
	}
	var total time.Duration
	runs := 0
	for began := time.Now(); runs == 0 || time.Since(began) < in.span; runs++ {
		took, err := e.once(ctx)
		if err != nil {
			return "", err
		}
		total += took
	}
	mean := total.Seconds() / float64(runs)
	if e.bytes == 0 {
		return fmt.Sprintf("%.1f µs", mean*1e6), nil
	}
	return humanize.Bytes(uint64(float64(e.bytes)/mean)) + "/s", nil
}

func timed(operation func() error) (time.Duration, error) {
	began := time.Now()
	err := operation()
	return time.Since(began), err
}

func (in *initiator) echo(size int) func(context.Context) (time.Duration, error) {
	sent, got := make([]byte, size), make([]byte, size)
	return func(ctx context.Context) (time.Duration, error) {
		fill(sent, rand.Uint64())
		var m sdk.Message
		took, err := timed(func() (err error) {
			if err = in.target.Send(ctx, tagEcho, sent); err == nil {
				m, err = in.target.Recv(ctx, tagEcho, got)
			}
			return err
		})
		if err == nil && !bytes.Equal(sent, got[:m.N]) {
			err = errWrongData
		}
		return took, err
	}
}

// store runs an operation that puts fresh bytes from src on the other host, which answers the step
// with their CRC. arrange, unless nil, first puts src in the order in which it should arrive.
func (in *initiator) store(ctx context.Context, src []byte, verify step, arrange func([]byte), operation func() error) (time.Duration, error) {
	fill(src, rand.Uint64())
	took, err := timed(operation)
	if err != nil {
		return 0, err
	}
	if arrange != nil {
		arrange(src)
	}
	answer, err := in.ask(ctx, note{Step: verify})
	if err == nil && answer.CRC != sdk.Checksum(src) {
		err = errWrongData
	}
	return took, err
}

// load is the reverse of store.
func (in *initiator) load(ctx context.Context, arrange func([]byte), operation func() error) (time.Duration, error) {
	seed := rand.Uint64()
	if _, err := in.ask(ctx, note{Step: stepFill, Seed: seed}); err != nil {
		return 0, err
	}
	took, err := timed(operation)
	want := make([]byte, in.local.Len())
	if fill(want, seed); arrange != nil {
		arrange(want)
	}
	if err == nil && !bytes.Equal(want, in.local.Bytes()) {
		err = errWrongData
	}
	return took, err
}

func (in *initiator) write(ctx context.Context) (time.Duration, error) {
	return in.store(ctx, in.local.Bytes(), stepSum, nil, func() error { return in.window.Write(ctx, in.local.All(), 0) })
}

func (in *initiator) writeWithNotice(ctx context.Context) (time.Duration, error) {
	return in.store(ctx, in.local.Bytes(), stepNotice, nil, func() error { return in.window.Write(ctx, in.local.All(), 0, sdk.Notify(notice)) })
}

func (in *initiator) read(ctx context.Context) (time.Duration, error) {
	return in.load(ctx, nil, func() error { return in.window.Read(ctx, in.local.All(), 0) })
}

func (in *initiator) flush(ctx context.Context) (time.Duration, error) {
	src := in.local.Span(0, fileSize)
	return in.store(ctx, src.Bytes(), stepSumFile, nil, func() error {
		if err := in.file.Write(ctx, src, 0); err != nil {
			return err
		}
		return in.file.Flush(ctx, 0, fileSize)
	})
}

// pages puts the last page first, so that no two can be merged. reversePages does the same in memory.
func (in *initiator) pages() (pages []sdk.Page) {
	for at, size := 0, in.local.Len(); at < size; at += pageSize {
		pages = append(pages, sdk.Page{Local: at, Remote: int64(size - pageSize - at), Len: pageSize})
	}
	return pages
}

func reversePages(data []byte) {
	for low, high := 0, len(data)-pageSize; low < high; low, high = low+pageSize, high-pageSize {
		a, b := (*[pageSize]byte)(data[low:]), (*[pageSize]byte)(data[high:])
		*a, *b = *b, *a
	}
}

func (in *initiator) writePages(ctx context.Context) (time.Duration, error) {
	pages := in.pages()
	return in.store(ctx, in.local.Bytes(), stepSum, reversePages, func() error { return in.window.WritePages(ctx, in.local.All(), pages) })
}

func (in *initiator) readPages(ctx context.Context) (time.Duration, error) {
	pages := in.pages()
	return in.load(ctx, reversePages, func() error { return in.window.ReadPages(ctx, in.local.All(), pages) })
}

func (in *initiator) revoke(ctx context.Context) error {
	if _, err := in.ask(ctx, note{Step: stepRevoke}); err != nil {
		return err
	}
	ctx, cancel := within(ctx, stepLimit)
	defer cancel()
	switch err := in.window.Read(ctx, in.local.Span(0, 8), 0); {
	case err == nil:
		return errors.New("the window can still be read")
	case !errors.Is(err, sdk.ErrRevoked):
		return err
	}
	return nil
}

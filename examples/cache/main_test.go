//go:build cgo && linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/examples/internal/demotest"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/rpc"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

const (
	patience = time.Minute
	capacity = 66 << 20
	hotSize  = 8 << 20
)

// patient keeps a stopped process from being lost while a test lasts.
var patient = config.Config{Bind: "127.0.0.1", PeerTimeout: config.Duration(5 * patience)}

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{
		"main":   func(*rig.Parent) error { main(); return nil },
		"server": playServer, "reader": playClient(readOn), "writer": playClient(writeOn), "holder": playClient(hold),
	})
	m.Run()
}

func playServer(p *rig.Parent) error {
	node, err := sdk.Open(context.Background(), patient)
	if err != nil {
		return err
	}
	server, err := rpc.Serve(node, p.Args[0], newStore(node, capacity).methods())
	if err != nil {
		return err
	}
	p.Send("listening %v", server.Addr())
	return p.Hold()
}

func playClient(act func(context.Context, *rig.Parent, client) error) func(*rig.Parent) error {
	return func(p *rig.Parent) error {
		ctx, cancel := context.WithCancel(context.Background())
		go func() { _ = p.Hold(); cancel() }()
		node, err := sdk.Open(ctx, patient)
		if err != nil {
			return err
		}
		calls, err := rpc.NewClient(node, p.Args[0], rpc.WithConnectTimeout(patience))
		if err == nil {
			err = act(ctx, p, client{node, calls})
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
}

// value differs between versions in every byte, and does not repeat from page to page.
func value(version byte, size int) []byte {
	period := make([]byte, 251)
	for i := range period {
		period[i] = version + byte(i)
	}
	return bytes.Repeat(period, size/len(period)+1)[:size]
}

// readOn gets one key for ever, says when it sees a new version, and fails at one that is not whole.
func readOn(ctx context.Context, p *rig.Parent, cache client) error {
	buffer, err := cache.node.Alloc(hotSize)
	for want := []byte{0}; err == nil || errors.Is(err, errMiss); {
		var values [][]byte
		if values, err = cache.get(ctx, buffer, "hot"); err != nil {
			continue
		}
		if version := values[0][0]; version != want[0] {
			want = value(version, hotSize)
			p.Send("%d", version)
		}
		if !bytes.Equal(values[0], want) {
			return fmt.Errorf("version %d is torn", want[0])
		}
	}
	return err
}

func writeOn(ctx context.Context, p *rig.Parent, cache client) error {
	for data := value(1, hotSize); ; p.Send("put") {
		if err := cache.put(ctx, "written", data); err != nil {
			return err
		}
	}
}

// hold attaches to a value and never detaches.
func hold(ctx context.Context, p *rig.Parent, cache client) error {
	tokens, lookupErr := cache.lookup(ctx, []string{"hot"})
	server, err := cache.calls.Peer(ctx)
	if err = errors.Join(lookupErr, err); err == nil {
		_, err = server.AttachAll(ctx, tokens)
	}
	p.Send("attached %v", err)
	<-ctx.Done()
	return err
}

type fixture struct {
	*testing.T
	client
	ctx     context.Context
	server  *rig.Child
	address string
	buffer  *sdk.Region
}

func newFixture(t *testing.T) *fixture {
	demotest.NeedLibfabric(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f := &fixture{T: t, ctx: ctx, server: rig.Start(t, "server", rig.Args("127.0.0.1:0"))}
	f.address, f.node = f.server.Expect("listening"), sdktest.Node(t)
	var err error
	f.calls, err = rpc.NewClient(f.node, f.address, rpc.WithConnectTimeout(patience))
	require.NoError(t, err)
	f.buffer, err = f.node.Alloc(capacity)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(f.calls.Close(), f.buffer.Close())) })
	return f
}

func (f *fixture) start(role string) *rig.Child { return rig.Start(f.T, role, rig.Args(f.address)) }

func (f *fixture) requireMiss(key string) {
	_, err := f.get(f.ctx, f.buffer, key)
	require.ErrorIs(f, err, errMiss)
}

// putHot returns once each reader has read this version.
func (f *fixture) putHot(version byte, readers ...*rig.Child) {
	require.NoError(f, f.put(f.ctx, "hot", value(version, hotSize)))
	for _, reader := range readers {
		reader.Expect(strconv.Itoa(int(version)))
	}
}

// evictAll needs the memory of every value that is there, so it shows that none has leaked.
func (f *fixture) evictAll() { require.NoError(f, f.put(f.ctx, "filler", make([]byte, 64<<20))) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, "got 4096 and 67108864 bytes; equal: true", "the oldest was evicted: true")
}

func TestValuesOfEverySizeComeBackUntilTheyAreTheLeastUsed(t *testing.T) {
	f := newFixture(t)
	keys, want := []string{"unused", "\xff", "small", "medium", "large"}, [][]byte{}
	for i, size := range []int{1 << 20, 0, 4 << 10, 1<<19 + 1, 64 << 20} {
		want = append(want, value(byte(i), size))
		require.NoError(t, f.put(f.ctx, keys[i], want[i]))
	}
	for _, wanted := range [][]string{keys[:1], keys[1:]} {
		got, err := f.get(f.ctx, f.buffer, wanted...)
		require.NoError(t, err)
		require.Len(t, got, len(wanted))
		for i := range got {
			require.True(t, bytes.Equal(want[0], got[i]), wanted[i])
			want = want[1:]
		}
	}
	_, err := f.get(f.ctx, f.buffer, "large", "large")
	assert.ErrorIs(t, err, sdk.ErrOutOfRange)
	assert.ErrorIs(t, f.put(f.ctx, "huge", make([]byte, capacity+1)), errTooLarge)

	_, err = f.get(f.ctx, f.buffer, "unused")
	require.NoError(t, err)
	require.NoError(t, f.put(f.ctx, "new", make([]byte, 1<<19)))
	f.requireMiss("medium")
	_, err = f.get(f.ctx, f.buffer, "unused", "large", "new")
	assert.NoError(t, err)
}

func TestPutsThatDoNotFitTogetherAllSucceed(t *testing.T) {
	f := newFixture(t)
	var putting sync.WaitGroup
	for i := range 3 {
		putting.Go(func() { assert.NoError(t, f.put(f.ctx, strconv.Itoa(i), make([]byte, 34<<20))) })
	}
	putting.Wait()
}

func TestReadersGetWholeValuesThroughEvictionsAndKills(t *testing.T) {
	f := newFixture(t)
	steady, doomed := f.start("reader"), f.start("reader")
	for version := range byte(6) { // Each replaces a value that is being read.
		f.putHot(1+version, steady, doomed)
	}
	writer := f.start("writer")
	writer.Expect("put")
	doomed.Kill()
	writer.Kill()
	f.evictAll()
	f.requireMiss("hot")
	doomed = f.start("reader")
	f.putHot(7, steady, doomed)

	f.server.Kill()
	rig.Start(t, "server", rig.Args(f.address)).Expect("listening")
	f.requireMiss("hot")
	f.putHot(8, steady, doomed)
	assert.NoError(t, errors.Join(steady.Wait(), doomed.Wait()))
}

func TestAStoppedClientDoesNotHoldUpEviction(t *testing.T) {
	f := newFixture(t)
	f.putHot(1)
	holder := f.start("holder")
	holder.Expect("attached <nil>")
	holder.Suspend()
	f.evictAll()
	f.requireMiss("hot")
}

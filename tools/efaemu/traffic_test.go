//go:build linux && cgo

package efaemu_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// emulated runs body in a process that has devices with the given options.
func emulated(t *testing.T, o efaemu.Options, body func(host efaemu.Host)) {
	t.Helper()
	if network := efaemu.Rerun(t, o); network != nil {
		body(network.Self())
	}
}

func counters(t *testing.T, host efaemu.Host, device int) efaemu.Counters {
	t.Helper()
	all, err := host.Counters()
	require.NoError(t, err)
	return all[device]
}

// await polls for a state of the device that raises no event.
func await(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !reached(); time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "never happened: %s", what)
	}
}

func fill(b []byte, seed byte) {
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
}

func TestBothFabricsMoveBytesOnBothKindsOfDevice(t *testing.T) {
	for _, fabric := range []string{direct, plain} {
		for _, old := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,old=%t", fabric, old), func(t *testing.T) {
				emulated(t, efaemu.Options{Devices: 2, NeedsRxCQData: old}, func(host efaemu.Host) {
					moveBytes(t, setup{fabric: fabric, rxCQData: old && fabric == direct})
					assert.NotZero(t, counters(t, host, 0).WrittenBytes+counters(t, host, 0).SentBytes)
					violations := counters(t, host, 1).Violations
					if fabric == plain {
						violations.MissingReceives = 0
					}
					assert.Zero(t, violations)
				})
			})
		}
	}
}

func moveBytes(t *testing.T, s setup) {
	other := s
	other.device = 1
	a, b := connect(t, s, other)
	const size = 3<<20 + 17
	source, target, back := a.register(t, size, anyAccess), b.register(t, size, anyAccess), a.register(t, size, anyAccess)
	fill(source.bytes, 1)

	for _, n := range []int{0, 1, 32, 33, 8192} {
		b.mustPost(t, op{kind: receive, local: target.span(0, 8192)})
		require.Equal(t, success, a.do(t, op{kind: send, local: source.span(n, n)}))
		assert.Equal(t, n, b.next(t).length)
		assert.Equal(t, source.bytes[n:2*n], target.bytes[:n])
	}

	require.Equal(t, success, a.do(t, op{kind: write, local: source.whole(), remote: target.at(0)}))
	require.Equal(t, success, a.do(t, op{kind: read, local: back.whole(), remote: target.at(0)}))
	assert.True(t, bytes.Equal(source.bytes, target.bytes))
	assert.True(t, bytes.Equal(source.bytes, back.bytes))

	fill(source.bytes, 2)
	if s.rxCQData {
		b.mustPost(t, op{kind: receive, local: target.span(0, 0)})
	}
	require.Equal(t, success, a.do(t, op{kind: write, local: source.whole(), remote: target.at(0), data: 0xfeed}))
	assert.Equal(t, uint64(0xfeed), b.next(t).data)
	assert.True(t, bytes.Equal(source.bytes, target.bytes))
}

func TestDeliveriesAndCompletionsAreReordered(t *testing.T) {
	for name, delay := range map[string]time.Duration{"delayed": 50 * time.Millisecond, "undelayed": efaemu.None} {
		t.Run(name, func(t *testing.T) {
			emulated(t, efaemu.Options{Seed: 7, MaxDelay: delay}, func(efaemu.Host) {
				const n = 200
				a, b := connect(t, setup{}, setup{})
				out, in := a.register(t, n, anyAccess), b.register(t, n, anyAccess)
				for i := range n {
					out.bytes[i] = byte(i)
					b.mustPost(t, op{kind: receive, local: in.span(i, 1)})
				}
				for i := range n {
					a.mustPost(t, op{kind: send, id: i, local: out.span(i, 1)})
				}
				var completed []byte
				for range n {
					completed = append(completed, byte(a.next(t).id))
					b.next(t)
				}
				for _, order := range [][]byte{completed, in.bytes} {
					assert.ElementsMatch(t, out.bytes, order)
					assert.Equal(t, delay == efaemu.None, slices.IsSorted(order))
				}
			})
		})
	}
}

func TestWriteCompletesBeforeItsBytesAreVisible(t *testing.T) {
	emulated(t, efaemu.Options{Devices: 2, WriteLag: time.Hour}, func(host efaemu.Host) {
		const size = 2 << 20
		a, b := connect(t, setup{}, setup{})
		source, target, scratch := a.register(t, size, anyAccess), b.register(t, size, anyAccess), a.register(t, size, anyAccess)
		visible := func() bool { return bytes.Equal(source.bytes, target.bytes) }
		rewrite := func(seed byte, data uint64) {
			fill(source.bytes, seed)
			require.Equal(t, success, a.do(t, op{kind: write, local: source.whole(), remote: target.at(0), data: data}))
		}

		rewrite(1, 0)
		assert.False(t, visible(), "at the write's completion")
		assert.NotZero(t, counters(t, host, 0).LaggedWrites)

		b.mustPost(t, op{kind: receive, local: b.register(t, 1, anyAccess).whole()})
		require.Equal(t, success, a.do(t, op{kind: send, local: scratch.span(0, 1)}))
		b.next(t)
		assert.False(t, visible(), "after a send")

		require.Equal(t, success, a.do(t, op{kind: read, local: scratch.span(0, 0), remote: target.at(0)}))
		assert.False(t, visible(), "after an empty read")

		c, d := connect(t, setup{device: 1}, setup{device: 1})
		alias := d.registerBytes(t, target.bytes, anyAccess)
		require.Equal(t, success, c.do(t, op{kind: read, local: c.register(t, size, anyAccess).whole(), remote: alias.at(0)}))
		assert.False(t, visible(), "after a read through another device")

		require.Equal(t, success, a.do(t, op{kind: read, local: scratch.span(0, 1), remote: target.at(size - 1)}))
		assert.True(t, visible(), "after reading the last byte")

		rewrite(2, 0)
		rewrite(3, 1)
		b.next(t)
		assert.True(t, visible(), "at the immediate data's completion")

		rewrite(4, 0)
		target.close(t)
		assert.True(t, visible(), "after deregistration")
	})
}

func TestLaggingBytesArriveUnprompted(t *testing.T) {
	emulated(t, efaemu.Options{}, func(efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		source, target := a.register(t, 2<<20, anyAccess), b.register(t, 2<<20, anyAccess)
		fill(source.bytes, 1)
		require.Equal(t, success, a.do(t, op{kind: write, local: source.whole(), remote: target.at(0)}))
		await(t, "the bytes arrive", func() bool { return bytes.Equal(source.bytes, target.bytes) })
	})
}

func TestCountersTellDevicesApart(t *testing.T) {
	emulated(t, efaemu.Options{Devices: efaemu.MaxDevices, WriteLag: efaemu.None}, func(host efaemu.Host) {
		a, b := connect(t, setup{device: 3}, setup{device: 15})
		local, remote := a.register(t, 1000, anyAccess), b.register(t, 1000, anyAccess)
		b.mustPost(t, op{kind: receive, local: remote.whole()})
		for kind, repeats := range map[opKind]int{send: 1, read: 2, write: 3} {
			for range repeats {
				require.Equal(t, success, a.do(t, op{kind: kind, local: local.span(0, 100), remote: remote.at(0)}))
			}
		}
		want := make([]efaemu.Counters, efaemu.MaxDevices)
		want[3] = efaemu.Counters{Registrations: 2, Sends: 1, Reads: 2, Writes: 3, SentBytes: 100, ReadBytes: 200, WrittenBytes: 300}
		want[15] = efaemu.Counters{Registrations: 2, Receives: 1, ServedBytes: 500}
		got, err := host.Counters()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestWaitDescriptorSignalsACompletion(t *testing.T) {
	for _, fabric := range []string{direct, plain} {
		t.Run(fabric, func(t *testing.T) {
			emulated(t, efaemu.Options{}, func(efaemu.Host) {
				a, b := connect(t, setup{fabric: fabric}, setup{fabric: fabric, waitable: true})
				b.mustPost(t, op{kind: receive, local: b.register(t, 8, anyAccess).whole()})
				fd := b.arm(t)
				assert.False(t, readable(t, fd, 0))
				a.mustPost(t, op{kind: send, local: a.register(t, 8, anyAccess).whole()})
				assert.True(t, readable(t, fd, patience))
				assert.Equal(t, 8, b.next(t).length)
			})
		})
	}
}

func TestOpeningFailsAsOnHardware(t *testing.T) {
	for name, c := range map[string]struct {
		options efaemu.Options
		bad     setup
		call    string
		errno   sys.Errno
		good    *setup
	}{
		"no channel": {efaemu.Options{NoCompletionChannel: true}, setup{waitable: true}, "fi_cq_open", sys.FI_ENOSYS, &setup{}},
		"old device": {efaemu.Options{NeedsRxCQData: true}, setup{}, "fi_getinfo", sys.FI_ENODATA, &setup{rxCQData: true}},
		"no device":  {efaemu.Options{Devices: 2}, setup{device: 2}, "fi_getinfo", sys.FI_ENODATA, &setup{device: 1}},
		"unopenable": {efaemu.Options{Devices: 2, Unopenable: []int{0}}, setup{}, "fi_domain", sys.FI_ENOMEM, &setup{device: 1}},
		"denied":     {efaemu.Options{Devices: 2, Denied: []int{1}}, setup{}, "fi_getinfo", sys.FI_ENODATA, nil},
	} {
		t.Run(name, func(t *testing.T) {
			emulated(t, c.options, func(efaemu.Host) {
				_, err := openNode(c.bad)
				assert.ErrorIs(t, err, c.errno)
				assert.ErrorContains(t, err, c.call)
				if c.good != nil {
					open(t, *c.good)
				}
			})
		})
	}
}

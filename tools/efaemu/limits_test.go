//go:build linux && cgo

package efaemu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/efaemu"
)

// What a completion carries for each fault: libfabric's error, and the device's code in prov_errno.
var (
	success         = outcome{}
	deviceFailed    = outcome{sys.FI_EINVAL, 2}
	badLocalKey     = outcome{sys.FI_EINVAL, 5}
	tooLong         = outcome{sys.FI_EMSGSIZE, 6}
	badRemoteKey    = outcome{sys.FI_EINVAL, 7}
	noSuchEndpoint  = outcome{sys.FI_ENOTCONN, 9}
	receiveTooShort = outcome{sys.FI_EMSGSIZE, 11}
	unresponsive    = outcome{sys.FI_ECONNABORTED, 13}
	notInserted     = outcome{sys.FI_ENOTCONN, 14}
	unreachable     = outcome{sys.FI_EHOSTUNREACH, 15}
	featureMismatch = outcome{sys.FI_EINVAL, 18}
)

func TestSizesAreEnforced(t *testing.T) {
	const maxRMA, maxMessage = 100_000, 8928
	emulated(t, efaemu.Options{MaxRMASize: maxRMA}, func(host efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		local, remote := a.register(t, 1<<20, anyAccess), b.register(t, 1<<20, anyAccess)
		b.mustPost(t, op{kind: receive, local: remote.whole()})
		for kind, limit := range map[opKind]int{send: maxMessage, read: maxRMA, write: maxRMA} {
			assert.Equal(t, tooLong, a.do(t, op{kind: kind, local: local.span(0, limit+1), remote: remote.at(0)}))
			assert.Equal(t, success, a.do(t, op{kind: kind, local: local.span(0, limit), remote: remote.at(0)}))
		}
		assert.Equal(t, maxMessage, b.next(t).length)

		b.mustPost(t, op{kind: receive, local: remote.span(0, 4)})
		assert.Equal(t, receiveTooShort, a.do(t, op{kind: send, local: local.span(0, 8)}))
		assert.Equal(t, tooLong, b.next(t).outcome)
		assert.Equal(t, efaemu.Violations{Oversized: 4}, counters(t, host, 0).Violations)
	})
}

func TestKeysBoundsAndRightsAreEnforced(t *testing.T) {
	emulated(t, efaemu.Options{Devices: 2, WriteLag: efaemu.None}, func(host efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		local, target := a.register(t, 64, anyAccess), b.register(t, 64, anyAccess)
		fill(local.bytes, 1)
		closed := b.registerBytes(t, target.bytes, anyAccess)
		closed.close(t)
		for name, o := range map[string]op{
			"wrong key":        {kind: write, remote: remote{target.at(0).address, target.key + 1000}},
			"closed region":    {kind: write, remote: closed.at(0)},
			"past the end":     {kind: write, remote: target.at(1)},
			"before the start": {kind: read, remote: target.at(-1)},
			"read-only":        {kind: write, remote: b.registerBytes(t, target.bytes, sys.FI_REMOTE_READ).at(0)},
			"write-only":       {kind: read, remote: b.registerBytes(t, target.bytes, sys.FI_REMOTE_WRITE).at(0)},
			"another device's": {kind: write, remote: open(t, setup{device: 1}).registerBytes(t, target.bytes, anyAccess).at(0)},
		} {
			o.local = local.whole()
			assert.Equal(t, badRemoteKey, a.do(t, o), name)
		}
		assert.Equal(t, badLocalKey, a.do(t, op{kind: write, local: span{local, 1, 64}, remote: target.at(0)}))
		readOnly := a.registerBytes(t, local.bytes, sys.FI_WRITE)
		assert.Equal(t, badLocalKey, a.do(t, op{kind: read, local: readOnly.whole(), remote: target.at(0)}))
		assert.Equal(t, make([]byte, 64), target.bytes)

		assert.Equal(t, success, a.do(t, op{kind: write, local: local.whole(), remote: target.at(0)}))
		assert.Equal(t, local.bytes, target.bytes)
		got := counters(t, host, 0)
		assert.Equal(t, []uint64{7, 9}, []uint64{got.RefusedAccesses, got.Errors})
		assert.Equal(t, efaemu.Violations{BadLocalKeys: 2}, got.Violations)
	})
}

func TestRMAIsRefusedUntilTheTargetInsertsTheInitiator(t *testing.T) {
	emulated(t, efaemu.Options{Devices: 2}, func(host efaemu.Host) {
		a, b := open(t, setup{}), open(t, setup{device: 1})
		require.NoError(t, a.insert(b.address))
		local, target := a.register(t, 64, anyAccess), b.register(t, 64, anyAccess)
		rma := op{kind: read, local: local.whole(), remote: target.at(0)}
		assert.Equal(t, notInserted, a.do(t, rma))

		b.mustPost(t, op{kind: receive, local: target.whole()})
		assert.Equal(t, success, a.do(t, op{kind: send, local: local.whole()}), "a message needs no insertion")

		require.NoError(t, b.insert(a.address))
		assert.Equal(t, success, a.do(t, rma))
		assert.Equal(t, efaemu.Violations{UnknownPeers: 1}, counters(t, host, 1).Violations)
	})
}

func TestMissingReceiveIsReportedAndRetried(t *testing.T) {
	for name, o := range map[string]op{"send": {kind: send}, "write with data": {kind: write, data: 1}} {
		t.Run(name, func(t *testing.T) {
			emulated(t, efaemu.Options{NeedsRxCQData: true}, func(host efaemu.Host) {
				a, b := connect(t, setup{rxCQData: true}, setup{rxCQData: true})
				local, target := a.register(t, 64, anyAccess), b.register(t, 64, anyAccess)
				fill(local.bytes, 1)
				o.local, o.remote = local.whole(), target.at(0)
				a.mustPost(t, o)
				await(t, "the missing receive", func() bool { return counters(t, host, 0).Violations.MissingReceives > 0 })
				a.requireQuiet(t)

				b.mustPost(t, op{kind: receive, id: 5, local: target.whole()})
				assert.Equal(t, success, a.next(t).outcome)
				assert.Equal(t, 5, b.next(t).id)
				assert.Equal(t, local.bytes, target.bytes)
				assert.Equal(t, efaemu.Violations{MissingReceives: 1}, counters(t, host, 0).Violations)
			})
		})
	}
}

func TestImmediateDataNeedsBothSidesToAgreeOnReceives(t *testing.T) {
	emulated(t, efaemu.Options{}, func(efaemu.Host) {
		a, b := connect(t, setup{}, setup{rxCQData: true})
		o := op{kind: write, local: a.register(t, 8, anyAccess).whole(), remote: b.register(t, 8, anyAccess).at(0), data: 1}
		assert.Equal(t, featureMismatch, a.do(t, o))
	})
}

func TestQueueDepthsAreEnforced(t *testing.T) {
	const depth = 16
	emulated(t, efaemu.Options{SendQueueDepth: depth, ReceiveQueueDepth: depth}, func(host efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		local, target := a.register(t, 8, anyAccess), b.register(t, 8, anyAccess)
		rma, recv := op{kind: write, local: local.whole(), remote: target.at(0)}, op{kind: receive, local: target.whole()}
		for range depth {
			a.mustPost(t, rma)
			b.mustPost(t, recv)
		}
		await(t, "the writes end", func() bool { return counters(t, host, 0).Writes == depth })
		assert.ErrorIs(t, a.post(rma), sys.FI_EAGAIN, "a slot is taken until its completion is read")
		assert.ErrorIs(t, b.post(recv), sys.FI_EAGAIN)

		a.next(t)
		batched := rma
		batched.more = true
		a.mustPost(t, batched)
		assert.ErrorIs(t, a.post(rma), sys.FI_EAGAIN, "a batch of two, with room for one")
		a.mustPost(t, rma)
		got := counters(t, host, 0)
		assert.Equal(t, uint64(3), got.FullQueues)
		assert.Equal(t, efaemu.Violations{LostPosts: 1}, got.Violations)
	})
}

func TestOverrunLosesCompletions(t *testing.T) {
	emulated(t, efaemu.Options{}, func(host efaemu.Host) {
		a, b := connect(t, setup{cqSize: 8}, setup{})
		o := op{kind: write, local: a.register(t, 8, anyAccess).whole(), remote: b.register(t, 8, anyAccess).at(0)}
		for range 11 {
			a.mustPost(t, o)
		}
		await(t, "three overruns", func() bool { return counters(t, host, 0).Violations == efaemu.Violations{CQOverruns: 3} })
		for range 8 {
			a.next(t)
		}
		a.requireQuiet(t)
	})
}

func TestRegistrationIsChargedAgainstTheLockedMemoryLimit(t *testing.T) {
	emulated(t, efaemu.Options{Devices: 2, LimitLockedMemory: true}, func(efaemu.Host) {
		a, b := open(t, setup{}), open(t, setup{device: 1})
		require.NoError(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}))
		first := a.register(t, 600<<10, anyAccess)
		_, err := b.tryRegister(first.bytes, anyAccess)
		assert.ErrorIs(t, err, sys.FI_ENOMEM, "the same memory counts again on a second device")
		first.close(t)
		b.registerBytes(t, first.bytes, anyAccess)
	})
}

func TestMemoryMustBeMappedWithTheRightsAskedFor(t *testing.T) {
	emulated(t, efaemu.Options{WriteLag: efaemu.None}, func(host efaemu.Host) {
		a, b := connect(t, setup{}, setup{})
		local, target := a.register(t, 8, anyAccess), b.register(t, 4096, anyAccess)
		require.NoError(t, unix.Mprotect(target.bytes, unix.PROT_READ))
		_, err := b.tryRegister(target.bytes, sys.FI_REMOTE_WRITE)
		assert.ErrorIs(t, err, sys.FI_EFAULT)
		b.registerBytes(t, target.bytes, sys.FI_REMOTE_READ)

		// The runtime maps nothing as small as a page, so the hole stays one.
		require.NoError(t, unix.Munmap(target.bytes))
		assert.Equal(t, success, a.do(t, op{kind: write, local: local.whole(), remote: target.at(0)}))
		assert.Equal(t, efaemu.Violations{UnmappedAccesses: 1}, counters(t, host, 0).Violations)
	})
}

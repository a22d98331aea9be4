package simulation

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/weft-fabric/weft/sdk"
)

// expose gives the far node a window that holds noise. It returns nil if that node is gone.
func (r route) expose(size int) *sdk.Window {
	region, err := r.to.Alloc(size)
	if r.judge(r.ctx, "alloc", err) != done {
		return nil
	}
	r.to.regions = append(r.to.regions, region)
	copy(region.Bytes(), r.payload(size))
	window, err := region.Expose(0, size, sdk.ReadWrite)
	r.judge(r.ctx, "expose", err)
	return window
}

// attach returns nil if it failed for one of the reasons allowed.
func (r route) attach(window *sdk.Window, allowed ...error) *sdk.Remote {
	for failures := 0; window != nil; failures++ {
		ctx, cancel := r.patient(failures)
		remote, err := r.peer.Attach(ctx, window.Token())
		r.judge(ctx, "attach", err, append(r.behindLostWriter(), allowed...)...)
		again := err != nil && ctx.Err() != nil
		if cancel(); !again {
			return remote
		}
	}
	return nil
}

// mayFail lists the errors that the trouble excuses. A write that has started is never repeated, and
// nor is a read that a device could still finish. What must wait for either may fail too.
func (r route) mayFail(kind sdk.OpKind) []error {
	if kind == sdk.OpAtomic && r.profile.NativeAtomics != nil {
		kind = sdk.OpWrite
	}
	switch {
	case r.Trouble == resets && kind == sdk.OpWrite:
		return []error{sdk.ErrOutcomeUnknown}
	case r.Trouble == railLoss && (kind == sdk.OpWrite || kind == sdk.OpRead && r.strandsReads()):
		return []error{sdk.ErrOutcomeUnknown, sdk.ErrQuarantined}
	}
	return r.behindLostWriter()
}

// behindLostWriter excuses an access to a window whose other writer is lost on a shared stream.
// Only sockets could show that its bytes will not land, and the simulation has none.
func (r route) behindLostWriter() []error {
	if r.Trouble.fatal() && r.Nodes > 2 && r.profile.Shared && !r.profile.Hardware {
		return []error{sdk.ErrQuarantined}
	}
	return nil
}

func (r route) strandsReads() bool {
	return r.Trouble == railLoss && r.profile.Shared && !r.profile.Fences
}

// transfer writes the first half of a window over and over, and reads the second.
func transfer(r route) {
	window := r.expose(2 * maxSize)
	if window == nil {
		return
	}
	memory := window.Bytes()
	r.spawn(r.from, func() {
		remote := r.attach(window)
		if remote == nil {
			return
		}
		defer remote.Detach()
		var latest, place []byte
		for range 1 + r.IntN(6) {
			size := r.size()
			if offset := r.IntN(maxSize - size + 1); r.Chance(0.6) {
				latest, place = r.write(remote, window, offset, size), memory[offset:][:size]
			} else {
				r.read(remote, memory, maxSize+offset, size)
			}
		}
		r.audits = append(r.audits, func() {
			r.require(latest == nil || bytes.Equal(latest, place), "an earlier write landed over the last one")
		})
	})
}

// write returns its bytes if it succeeded.
func (r route) write(remote *sdk.Remote, window *sdk.Window, offset, size int) []byte {
	data, place := r.payload(size), window.Bytes()[offset:][:size]
	b, before := r.buffer(data), bytes.Clone(place)
	var crc sdk.CRC
	options := pick(r.World, nil, []sdk.TransferOption{sdk.ComputeCRC(&crc)})
	ctx, cancel := r.fickle()
	defer cancel()
	var err error
	if half := size / 2; r.Chance(0.3) {
		pages := []sdk.Page{{Local: half, Remote: int64(offset + half), Len: size - half}, {Remote: int64(offset), Len: half}}
		options, err = nil, remote.WritePages(ctx, b.Span, pages)
	} else {
		err = remote.Write(ctx, b.Span, int64(offset), options...)
	}
	o := r.judge(ctx, "write", err, r.mayFail(sdk.OpWrite)...)
	r.require(o != done || bytes.Equal(place, data), "a write of %d bytes returned nil before they were in place", size)
	r.require(o != done || options == nil || crc == sdk.Checksum(data), "a write has the wrong checksum")
	r.require(o != notDone || !bytes.Equal(place[:8], data[:8]) || bytes.Equal(before[:8], data[:8]), "a write that never started has landed: %v", err)
	if r.reuse("write", b, o); o != done {
		return nil
	}
	return data
}

func (r route) read(remote *sdk.Remote, memory []byte, offset, size int) {
	b, want := r.buffer(r.payload(size)), memory[offset:][:size]
	ctx, cancel := r.fickle()
	defer cancel()
	err := remote.Read(ctx, b.Span, int64(offset), pick(r.World, nil, []sdk.TransferOption{sdk.ExpectCRC(sdk.Checksum(want))})...)
	o := r.judge(ctx, "read", err, r.mayFail(sdk.OpRead)...)
	r.require(o != done || bytes.Equal(b.data, want), "a read of %d bytes returned nil with the wrong ones", size)
	r.reuse("read", b, o)
}

// transferQueued submits more reads and writes than its queue is deep. The owner hears of each write.
func transferQueued(r route) {
	const slot = 10 << 10
	count := 2 + r.IntN(6)
	window := r.expose(count * slot)
	if window == nil {
		return
	}
	memory, written := window.Bytes(), make([][]byte, count)
	noticed, certain := make([]bool, count), make([]bool, count)
	r.spawn(r.from, func() {
		remote := r.attach(window)
		if remote == nil {
			return
		}
		defer remote.Detach()
		queue := r.from.NewQueue(1 + r.IntN(count))
		defer queue.Close()
		ops, buffers := make([]sdk.Op, count), make([]buffer, count)
		for i := range ops {
			data := r.payload(min(r.size(), slot))
			if buffers[i] = r.buffer(data); r.Chance(0.5) {
				ops[i] = remote.ReadOp(sdk.OpID(i), buffers[i].Span, int64(i*slot))
			} else {
				ops[i], written[i] = remote.WriteOp(sdk.OpID(i), buffers[i].Span, int64(i*slot), sdk.Notify(sdk.Notice(i))), data
			}
		}
		ctx, cancel := r.fickle()
		defer cancel()
		left, err := queue.Submit(ctx, ops...)
		r.judge(ctx, "submit", err)
		r.takeAll(queue, left, count, func(end sdk.Completion) {
			b, o := buffers[end.ID], r.judge(ctx, "queued "+end.Kind.String(), end.Err, r.mayFail(end.Kind)...)
			r.require(o != done || bytes.Equal(b.data, memory[end.ID*slot:][:len(b.data)]), "a queued %v ended well with the wrong bytes", end.Kind)
			certain[end.ID] = o == done && written[end.ID] != nil
			r.reuse("queued transfer", b, o)
		})
	})
	r.to.process.Go(func() { // until the window ends
		for notice, err := window.Next(r.ctx); err == nil; notice, err = window.Next(r.ctx) {
			r.require(!noticed[notice], "notice %d came twice", notice)
			r.require(r.over || bytes.HasPrefix(memory[notice*slot:], written[notice]), "notice %d came before its bytes", notice)
			noticed[notice] = true
		}
	})
	r.audits = append(r.audits, func() {
		for i := range certain {
			r.require(!certain[i] || r.to.doomed || r.eventually(peerTimeout, func() bool { return noticed[i] }), "notice %d never came", i)
		}
	})
}

// takeAll has each of left completions checked. Their ids are below count, and each must come once.
func (r route) takeAll(queue *sdk.Queue, left, count int, check func(sdk.Completion)) {
	for completions, ended := make([]sdk.Completion, 1+r.IntN(count)), make([]bool, count); left > 0; {
		n, err := queue.Wait(r.ctx, completions)
		if r.judge(r.ctx, "wait", err) != done {
			return
		}
		for _, end := range completions[:n] {
			r.require(!ended[end.ID], "operation %d ended twice", end.ID)
			ended[end.ID], left = true, left-1
			check(end)
		}
	}
	r.require(queue.Pending() == 0, "a queue has %d operations beyond those submitted", queue.Pending())
}

// count has every other node add to one word. Each addition must happen once at most.
func count(r route) {
	window := r.expose(8)
	if window == nil {
		return
	}
	memory := window.Bytes()
	clear(memory)
	outcomes, seen := make(map[outcome]uint64), make(map[uint64]bool)
	for _, n := range r.nodes {
		if n == r.to {
			continue
		}
		r := r.route(n, r.to)
		r.spawn(n, func() {
			remote := r.attach(window)
			if remote == nil {
				return
			}
			defer remote.Detach()
			for range 1 + r.IntN(5) {
				ctx, cancel := r.fickle()
				old, err := remote.Word64(0).Add(ctx, 1)
				defer cancel()
				if r.Rails > 1 && r.mayFail(sdk.OpAtomic) != nil && err != nil && strings.Contains(err.Error(), "atomics, is down") {
					return // the word is out of reach
				}
				o := r.judge(ctx, "add", err, r.mayFail(sdk.OpAtomic)...)
				if outcomes[o]++; o == done {
					r.require(!seen[old], "two additions both found %d", old)
					seen[old] = true
				}
			}
		})
	}
	r.audits = append(r.audits, func() {
		sum := binary.LittleEndian.Uint64(memory)
		r.require(outcomes[done] <= sum && sum <= outcomes[done]+outcomes[unknown], "the word is %d after these additions: %v", sum, outcomes)
	})
}

// revoke takes a window away from a peer that keeps using it.
func revoke(r route) {
	window := r.expose(2 * maxSize)
	if window == nil {
		return
	}
	memory, revoked := window.Bytes(), false
	fixed := bytes.Clone(memory[maxSize:])
	r.spawn(r.from, func() {
		remote := r.attach(window, sdk.ErrRevoked)
		for i := 0; remote != nil && i < 8; i++ {
			b, late := r.buffer(r.payload(r.size())), revoked
			ctx, cancel := r.fickle()
			var err error
			if r.Chance(0.5) {
				err = remote.Write(ctx, b.Span, 0)
			} else {
				err = remote.Read(ctx, b.Span, maxSize)
				r.require(err != nil || bytes.HasPrefix(fixed, b.data), "a read saw a window after it was revoked")
			}
			r.require(err != nil || !late, "a transfer began after Revoke, and succeeded")
			r.reuse("transfer", b, r.judge(ctx, "transfer", err, append(r.mayFail(sdk.OpWrite), sdk.ErrRevoked)...))
			cancel()
		}
	})
	r.spawn(r.to, func() {
		r.to.process.Sleep(r.soon())
		if revoked = r.judge(r.ctx, "revoke", window.Revoke(r.ctx), r.mayFail(sdk.OpWrite)...) == done; revoked {
			r.scribble("a revoked window", memory)
		}
	})
}

package sdk_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

// atomicRecord is one call of a history, on a clock that all processes share.
type atomicRecord struct {
	Call       atomicCall
	Old        uint64
	Start, End int64
}

func monotonic() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return now.Nano()
}

func checkHistory(records []atomicRecord) porcupine.CheckResult {
	history := make([]porcupine.Operation, len(records))
	for i, r := range records {
		history[i] = porcupine.Operation{Input: r.Call, Output: r.Old, Call: r.Start, Return: r.End}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return [8]byte{} },
		Step: func(state, input, output any) (bool, any) {
			memory := state.([8]byte)
			old := input.(atomicCall).model(memory[:])
			return old == output.(uint64), memory
		},
	}, history, hangLimit)
}

// playContender runs random atomics of both widths on the same 8 bytes, from two goroutines.
func playContender(parent *rig.Parent) error {
	return withNode(parent, func(ctx context.Context, node *sdk.Node) error {
		token, tokenErr := sdk.ParseToken(parent.Args[2])
		seed, seedErr := strconv.Atoi(parent.Args[3])
		calls, callsErr := strconv.Atoi(parent.Args[4])
		peer, err := node.Dial(ctx, parent.Args[1])
		if err = errors.Join(err, tokenErr, seedErr, callsErr); err != nil {
			return err
		}
		remote, err := peer.Attach(ctx, token)
		if err != nil {
			return err
		}
		parent.Send("ready")
		if _, err := parent.Line(); err != nil {
			return err
		}
		var group sync.WaitGroup
		var histories [2][]atomicRecord
		var errs [2]error
		for i := range histories {
			group.Go(func() {
				histories[i], errs[i] = contend(ctx, remote, rand.New(rand.NewPCG(uint64(seed), uint64(i))), calls)
			})
		}
		group.Wait()
		text, err := json.Marshal(append(histories[0], histories[1]...))
		if err = errors.Join(err, errs[0], errs[1]); err != nil {
			return err
		}
		parent.Send("history %s", text)
		return node.Shutdown(ctx)
	})
}

func contend(ctx context.Context, remote *sdk.Remote, random *rand.Rand, calls int) (history []atomicRecord, err error) {
	var guess [8]byte
	for range calls {
		place := []atomicCall{{Width: 8}, {Width: 4}, {Width: 4, Offset: 4}}[random.IntN(3)]
		r := atomicRecord{Call: randomCall(random, sdk.AtomicOp(random.IntN(atomicOps)), place.Width, place.Offset, place.model(guess[:]), true)}
		r.Start = monotonic()
		if r.Old, err = r.Call.run(ctx, remote); err != nil {
			return nil, err
		}
		r.End = monotonic()
		place.Op, place.Value = sdk.AtomicSwap, r.Call.after(r.Old)
		place.model(guess[:])
		history = append(history, r)
	}
	return history, nil
}

func TestAtomicsFromContendingProcessesAreLinearizable(t *testing.T) {
	conformAlways(t, func(c *trial) {
		node := c.open()
		window, listener := c.expose(c.alloc(node, 8), sdk.ReadWrite), c.listen(node)
		token, _ := window.Token().MarshalText()
		contenders, calls := make([]*rig.Child, scaled(2, 3, 4)), strconv.Itoa(scaled(60, 300, 3000))
		for i := range contenders {
			contenders[i] = c.child("contender", rig.Args(listener.Addr().String(), string(token), strconv.Itoa(i), calls))
		}
		for _, child := range contenders {
			child.Expect("ready")
		}
		for _, child := range contenders {
			child.Send("go")
		}
		var history []atomicRecord
		for _, child := range contenders {
			var records []atomicRecord
			require.NoError(c, json.Unmarshal([]byte(child.Expect("history")), &records))
			require.NoError(c, child.Wait())
			history = append(history, records...)
		}
		history = append(history, atomicRecord{atomicCall{Width: 8}, wordAt(window.Bytes(), 0), monotonic(), monotonic()})
		assert.Equal(c, porcupine.Ok, checkHistory(history))

		history[len(history)/8].Old ^= 1 << 20
		assert.Equal(c, porcupine.Illegal, checkHistory(history), "the checker accepts a wrong result")
	})
}

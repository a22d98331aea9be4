package sequence

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fabric loses, repeats and reorders what it carries, and keeps some for long.
type fabric[T any] struct {
	random *rand.Rand
	items  []T
}

func (f *fabric[T]) send(item T) {
	for range []int{0, 1, 1, 1, 2}[f.random.IntN(5)] {
		f.items = append(f.items, item)
	}
}

func (f *fabric[T]) receive() (item T, ok bool) {
	if len(f.items) == 0 {
		return item, false
	}
	i := f.random.IntN(len(f.items))
	item = f.items[i]
	f.items = slices.Delete(f.items, i, i+1)
	return item, true
}

func TestEachPacketIsYieldedOnceAndInOrder(t *testing.T) {
	const count = 600
	type packet struct {
		number  Number
		payload int
	}
	for seed := range uint64(36) {
		random := rand.New(rand.NewPCG(seed, 0))
		start := []Number{0, math.MaxInt32 - count/2, math.MaxUint32 - count/2}[seed%3]
		sender := Sender[packet]{Window: []int{1, 2, 10, MaxWindow}[seed%4], acked: start, next: start}
		receiver := Receiver[packet]{expected: start}
		data, acks := fabric[packet]{random: random}, fabric[Number]{random: random}
		sent, used, released := 0, 0, 0

		for step := 0; released < count; step++ {
			if step > 1000*count {
				t.Fatalf("seed %d makes no progress", seed)
			}
			switch choice := random.IntN(100); {
			case choice < 30 && sent < count && !sender.Full():
				p := &packet{payload: sent}
				p.number = sender.Add(p)
				require.Equal(t, start+Number(sent), p.number)
				data.send(*p)
				sent++
			case choice == 30 && len(data.items) < 2*MaxWindow:
				for i := range sender.Len() {
					data.send(*sender.At(i))
				}
			case choice < 65:
				p, ok := data.receive()
				if !ok {
					break
				}
				switch receiver.Arrive(p.number) {
				case InTurn:
					for next := &p; next != nil; next = receiver.Next() {
						require.Equal(t, used, next.payload, "seed %d", seed)
						used++
					}
				case Early:
					receiver.Keep(p.number, &p)
				}
				acks.send(receiver.Expected())
			default:
				ack, ok := acks.receive()
				for ok {
					p := sender.Acknowledge(ack)
					if ok = p != nil; ok {
						require.Equal(t, released, p.payload, "seed %d", seed)
						require.Less(t, released, used, "seed %d lets go of a packet that was not used", seed)
						released++
					}
				}
			}
			if sender.Len() != sent-released || sender.Len() > sender.Window {
				t.Fatalf("seed %d keeps %d packets of %d, in a window of %d", seed, sender.Len(), sent-released, sender.Window)
			}
		}
		assert.Zero(t, sender.kept, "seed %d", seed)
		assert.Zero(t, receiver.early, "seed %d", seed)
	}
}

func TestAStaleOrImpossibleAcknowledgementReleasesNothing(t *testing.T) {
	sender := Sender[int]{Window: 4, acked: math.MaxUint32, next: math.MaxUint32}
	sender.Add(new(int))
	sender.Add(new(int))
	for _, ack := range []Number{math.MaxUint32 - 1, math.MaxUint32, 2, 1 << 31} {
		assert.Nil(t, sender.Acknowledge(ack), "acknowledgement %d", ack)
	}
	assert.NotNil(t, sender.Acknowledge(1))
}

func TestAPacketBeyondTheWindowIsNotKept(t *testing.T) {
	var receiver Receiver[int]
	assert.Equal(t, Early, receiver.Arrive(MaxWindow-1))
	assert.Equal(t, Repeated, receiver.Arrive(MaxWindow))
	assert.Equal(t, Repeated, receiver.Arrive(math.MaxUint32))
}

func TestAfterSurvivesTheWrap(t *testing.T) {
	assert.True(t, Number(0).After(math.MaxUint32))
	assert.False(t, Number(math.MaxUint32).After(0))
	assert.False(t, Number(5).After(5))
}

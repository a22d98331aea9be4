package shm

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memfd"
)

func seedRecord(k kind, words ...uint64) []byte {
	record := make([]byte, footprint(8*len(words)))
	putWords(record, append([]uint64{uint64(8*len(words))<<8 | uint64(k)}, words...)...)
	return record
}

// FuzzRing has a link read any bytes as its ring, with work of each kind under way. Small
// words stand for the keys in use. Nothing may crash, or change outside what is open to the peer.
func FuzzRing(f *testing.F) {
	const writable, readOnly, asked = 1 << 8, 2 << 8, 3 << 8
	for _, seed := range [][]byte{
		seedRecord(packetRecord, 1, 2), seedRecord(skipRecord), seedRecord(askRecord, writable, 0, 0, 0, 0, 0, 0, 0),
		seedRecord(writeRecord, writable, 56, 8, 9), seedRecord(writeRecord, readOnly, 0, 8, 9), seedRecord(readRecord, readOnly, 0, 64),
		seedRecord(answerRecord, 0, 9), binary.LittleEndian.AppendUint64(nil, 1<<40|1),
		append(seedRecord(grantRecord, asked, uint64(everything), 0, 64, 1, 1<<23|1, 1, 0), seedRecord(retractRecord, asked, 0, 0, 0, 0, 0, 0, 0)...),
	} {
		f.Add(uint16(0), seed)
		f.Add(uint16(ringSize/lineSize-1), seed)
	}
	memory := newMemory(f, 1<<16, memfd.Always)
	f.Fuzz(func(t *testing.T, line uint16, content []byte) {
		a, b := newPair(t)
		l := a.links[0]
		l.process.pid = 0 // an address from the fuzzer must lead nowhere
		clear(memory)
		a.registrations[writable] = &registration{key: writable, data: memory[64:128], access: everything}
		a.registrations[readOnly] = &registration{key: readOnly, data: memory[128:192], access: device.RemoteRead}
		a.post(device.Post{Verb: device.Receive, Local: memory[1024:1088]})
		a.post(device.Post{Verb: device.Read, Key: asked, Local: memory[2048:2056]})
		l.relayPost(&device.Post{Verb: device.Read, Local: memory[3072:3080]})
		l.Map(asked)
		a.step()

		l.in.position = uint64(line) * lineSize % ringSize
		l.in.reported = l.in.position
		rest := content[copy(b.links[0].out.bytes[l.in.position:], content):]
		copy(b.links[0].out.bytes[:l.in.position], rest)
		for range 4 {
			a.step()
		}
		for _, open := range [][]byte{memory[64:128], memory[1024:1088], memory[2048:2056], memory[3072:3080]} {
			clear(open)
		}
		require.Equal(t, len(memory), bytes.Count(memory, []byte{0}))
	})
}

// Package transfer moves one stream of bytes between two Weft peers by
// checksummed RMA, in bounded memory. It knows nothing of files or terminals.
//
// The sender fills the slots of a ring that it exposes read-only. The receiver
// reads each slot into a ring of its own, where no peer can change the bytes
// once they are checked. Reading the source, RMA, checking and storing all
// overlap.
//
//	sender                        receiver
//	offer (size, mode, token) ->
//	                          <-  accept (size of a slot)
//	chunk (length, CRC)       ->  reads the slot, checks it, stores it
//	                          <-  free
//	end (total, CRC)          ->  checks both, commits
//	                          <-  stored (total, CRC)
//
// In place of any message, a side may send abort with its reason.
//
// A sender may offer a folder in place of a stream. Once that is accepted, the
// peer belongs to package folder.
package transfer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

	"github.com/weft-fabric/weft/sdk"
)

const (
	// version covers the messages and the shape of the ring. The offer of a folder
	// alone has folderVersion, which a receiver that knows none refuses by name.
	version       = 1
	folderVersion = 2

	// tag is that of every message, so that they arrive in order.
	tag sdk.Tag = 0x77656674_66696c65 // "weftfile"

	// A ring of narrow slots, pinned as a region and again as a window, fits Linux's
	// usual 8 MiB of locked memory. Where nothing is pinned the sender offers wide
	// ones, since each chunk costs system calls and wakeups. A receiver that accepts
	// with a size of 0, as the first release does, gets narrow ones all the same.
	narrowSlot = 256 << 10
	wideSlot   = 1 << 20
	slots      = 8

	headerSize = 18
	maxMessage = 2048
)

type kind uint8

const (
	kindOffer kind = iota + 1
	kindAccept
	kindChunk
	kindFree
	kindEnd
	kindStored
	kindAbort
	kindFolder
)

// message is any step of the conversation; only its own fields are set.
type message struct {
	kind kind
	size int64
	crc  sdk.CRC
	mode fs.FileMode
	text string // an offer's token, or an abort's reason
}

var errProtocol = errors.New("the peer does not follow the protocol of weft send and recv")

func (m message) encode() []byte {
	if m.kind == kindFolder {
		return []byte{folderVersion, byte(m.kind)}
	}
	b := []byte{version, byte(m.kind)}
	b = binary.LittleEndian.AppendUint64(b, uint64(m.size))
	b = binary.LittleEndian.AppendUint32(b, uint32(m.crc))
	b = binary.LittleEndian.AppendUint32(b, uint32(m.mode))
	return append(b, m.text[:min(len(m.text), maxMessage-headerSize)]...)
}

func decode(b []byte) (message, error) {
	if folder := (message{kind: kindFolder}); bytes.Equal(b, folder.encode()) {
		return folder, nil
	}
	if len(b) > 0 && b[0] != version {
		return message{}, fmt.Errorf("one side sends files with protocol version %d and the other with %d; upgrade the older weft",
			min(b[0], version), max(b[0], version))
	}
	if len(b) < headerSize || len(b) > maxMessage {
		return message{}, fmt.Errorf("%w: a message of %d bytes", errProtocol, len(b))
	}
	m := message{
		kind: kind(b[1]),
		size: int64(binary.LittleEndian.Uint64(b[2:])),
		crc:  sdk.CRC(binary.LittleEndian.Uint32(b[10:])),
		mode: fs.FileMode(binary.LittleEndian.Uint32(b[14:])),
		text: string(b[headerSize:]),
	}
	if m.kind < kindOffer || m.kind > kindAbort || m.size < UnknownSize || m.mode != m.mode.Perm() {
		return message{}, fmt.Errorf("%w: a malformed message", errProtocol)
	}
	return m, nil
}

func (m message) unexpected() error {
	return fmt.Errorf("%w: a message of kind %d out of turn", errProtocol, m.kind)
}

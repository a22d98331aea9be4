package transfer

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// UnknownSize is the size of a stream whose end shows only when it comes.
const UnknownSize = -1

// Header is what the receiver learns before the first byte.
type Header struct {
	// Size is the number of bytes, or UnknownSize.
	Size int64
	// Mode holds permission bits and no others.
	Mode fs.FileMode
}

// Summary describes a transfer that succeeded.
type Summary struct {
	Size int64
	// CRC is that of the whole stream. Each side computes its own.
	CRC sdk.CRC
	// Elapsed runs from the offer to the commit.
	Elapsed time.Duration
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *Summary) add(chunk []byte) {
	s.Size += int64(len(chunk))
	s.CRC = sdk.CRC(crc32.Update(uint32(s.CRC), castagnoli, chunk))
}

// agree checks the other side's account against this one.
func (s *Summary) agree(theirs message) error {
	if theirs.size != s.Size || theirs.crc != s.CRC {
		return fmt.Errorf("%w: this side has %d bytes with CRC-32C %08x, and the other %d with %08x",
			sdk.ErrChecksum, s.Size, uint32(s.CRC), theirs.size, uint32(theirs.crc))
	}
	return nil
}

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

// add appends a chunk with no second pass over its bytes: the CRC so far is
// multiplied by x to the power of their bits, and theirs is added.
func (s *Summary) add(chunk message) {
	const xToThe8th = 1 << (31 - 8)
	for n, power := chunk.size, sdk.CRC(xToThe8th); n > 0; n, power = n/2, multiply(power, power) {
		if n%2 == 1 {
			s.CRC = multiply(s.CRC, power)
		}
	}
	s.CRC ^= chunk.crc
	s.Size += chunk.size
}

// multiply takes two polynomials, with the constant term in the top bit, modulo that of CRC-32C.
func multiply(a, b sdk.CRC) (product sdk.CRC) {
	for ; a != 0; a <<= 1 {
		product ^= a >> 31 * b
		b = b>>1 ^ b&1*crc32.Castagnoli
	}
	return product
}

// agree checks the other side's account against this one.
func (s *Summary) agree(theirs message) error {
	if theirs.size != s.Size || theirs.crc != s.CRC {
		return fmt.Errorf("%w: this side has %d bytes with CRC-32C %08x, and the other %d with %08x",
			sdk.ErrChecksum, s.Size, uint32(s.CRC), theirs.size, uint32(theirs.crc))
	}
	return nil
}

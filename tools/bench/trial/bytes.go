package trial

import (
	"fmt"
	"math"
	"strconv"

	"github.com/dustin/go-humanize"
)

// Bytes is a size as people write it: 4096, 4KiB or 4k. It can be a flag's value.
type Bytes int

var units = []struct {
	name  string
	bytes int
}{{"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}}

// String uses the largest unit that divides the size.
func (b Bytes) String() string {
	for _, unit := range units {
		if b > 0 && int(b)%unit.bytes == 0 {
			return fmt.Sprintf("%d %s", int(b)/unit.bytes, unit.name)
		}
	}
	return strconv.Itoa(int(b))
}

// Set reads a positive size, in which 1 KiB is 1,024 bytes and 1 kB is 1,000.
func (b *Bytes) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt {
		return fmt.Errorf("%q is not a size; write 4096, 64KiB or 1MB, say", text)
	}
	*b = Bytes(n)
	return nil
}

// Type names the value in a command's help.
func (*Bytes) Type() string { return "BYTES" }

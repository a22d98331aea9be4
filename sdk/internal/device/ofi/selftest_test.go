package ofi

import (
	"encoding/binary"
	"math/bits"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sdk/internal/device"
)

func TestAtomicsAreJudgedByWhatTheyDo(t *testing.T) {
	const pointer = 0x7f0012345000
	same := func(v uint64) uint64 { return v }
	for name, c := range map[string]struct {
		takes            operandForm
		memory, response func(uint64) uint64
		fault            string
	}{
		"by reference":          {byReference, same, same, ""},
		"by value":              {byValue, same, same, ""},
		"big-endian answers":    {byReference, same, bits.ReverseBytes64, "fetched 0xf807060504030201"},
		"the same, by value":    {byValue, same, bits.ReverseBytes64, "fetched 0xf807060504030201"},
		"big-endian arithmetic": {byReference, bits.ReverseBytes64, bits.ReverseBytes64, "an addition"},
	} {
		t.Run(name, func(t *testing.T) {
			word := make([]byte, 8)
			form, err := judgeAtomics(word, pointer, func(given operandForm, op device.AtomicOp, operand, expected uint64) (uint64, error) {
				assert.False(t, given == byValue && c.takes == byReference, "the provider would follow a wild pointer")
				if given != c.takes {
					operand, expected = pointer, pointer+8
				}
				old := c.memory(binary.LittleEndian.Uint64(word))
				if op == device.Add {
					binary.LittleEndian.PutUint64(word, c.memory(old+operand))
				} else if op == device.CompareAndSwap && old == expected {
					binary.LittleEndian.PutUint64(word, c.memory(operand))
				}
				return c.response(old), nil
			})
			if c.fault != "" {
				assert.ErrorContains(t, err, c.fault)
			} else if assert.NoError(t, err) {
				assert.Equal(t, c.takes, form)
			}
		})
	}
}

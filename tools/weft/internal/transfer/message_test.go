package transfer

import (
	"encoding/hex"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLayoutIsFixedForThisVersion(t *testing.T) {
	m := message{kind: kindOffer, size: 0x0102030405, crc: 0xaabbccdd, mode: 0o644, text: "hi"}
	assert.Equal(t, "0101"+"0504030201000000"+"ddccbbaa"+"a4010000"+"6869", hex.EncodeToString(m.encode()))
	assert.Equal(t, [3]int{8, 256 << 10, 1 << 20}, [3]int{slots, narrowSlot, wideSlot})
	assert.Equal(t, "\x02\x08", string(message{kind: kindFolder}.encode()))
}

func TestALongReasonIsCutToFit(t *testing.T) {
	m, err := decode(message{kind: kindAbort, text: strings.Repeat("x", 1<<20)}.encode())
	require.NoError(t, err)
	assert.Len(t, m.text, maxMessage-headerSize)
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	for _, m := range []message{{}, {kind: kindFolder + 1}, {kind: kindOffer, size: -2}, {kind: kindOffer, mode: fs.ModeSetuid | 0o755}} {
		_, err := decode(m.encode())
		assert.ErrorIs(t, err, errProtocol, "%+v", m)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte{})
	f.Add(message{kind: kindOffer, size: UnknownSize, mode: 0o666, text: "token"}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decode(data); err == nil {
			assert.Equal(t, data, m.encode())
		}
	})
}

package wire

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnotherFormatVersionNamesBoth(t *testing.T) {
	const want = "has format version 2, and this release reads version 1; upgrade the older side"
	token, address := tokenEnvelope, addressEnvelope
	token.version, address.version = 2, 2
	_, err := ParseToken(token.seal([]byte("a later layout")))
	assert.EqualError(t, err, "the token "+want)
	_, err = ParseAddress(address.seal([]byte("a later layout")))
	assert.EqualError(t, err, "the address "+want)
}

func TestEveryFlippedBitAndEveryCutIsCaught(t *testing.T) {
	for _, test := range []struct {
		sealed []byte
		parse  func([]byte) error
	}{
		{sampleToken.Bytes(), func(b []byte) error { _, err := ParseToken(b); return err }},
		{sampleAddress.Bytes(), func(b []byte) error { _, err := ParseAddress(b); return err }},
	} {
		require.NoError(t, test.parse(test.sealed))
		for bit := range 8 * len(test.sealed) {
			damaged := slices.Clone(test.sealed)
			damaged[bit/8] ^= 1 << (bit % 8)
			require.Error(t, test.parse(damaged), "bit %d", bit)
			require.Error(t, test.parse(test.sealed[:bit/8]), "%d bytes", bit/8)
		}
	}
}

func TestTokenTextSaysWhatIsWrongAndRepeatsNoneOfIt(t *testing.T) {
	text := sampleToken.Text()
	_, err := ParseTokenText(slices.Concat([]byte(" \t"), text, []byte("\r\n")))
	require.NoError(t, err)
	for want, bad := range map[string][]byte{
		`starts with "weft-token:"`: AddressText(sampleAddress.Bytes()),
		"damaged or cut short":      text[:len(text)-4],
		"too few":                   []byte("weft-token:"),
		"the limit is 256":          bytes.Repeat(text, 100),
		"malformed":                 Token{Owner: 1, Length: -1}.Text(),
	} {
		_, err := ParseTokenText(bad)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), string(text[12:24]))
	}
}

func TestTermsOutsideTheLimitsAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*Party){
		"no incarnation": func(p *Party) { p.Incarnation = 0 },
		"no connection":  func(p *Party) { p.Conn = 0 },
		"small packets":  func(p *Party) { p.Packet = MinPacket - 1 },
		"large packets":  func(p *Party) { p.Packet = MaxPacket + 1 },
		"no window":      func(p *Party) { p.Window = 0 },
		"a wide window":  func(p *Party) { p.Window = 65 },
		"no transfer":    func(p *Party) { p.Transfer = 0 },
		"no timeout":     func(p *Party) { p.Timeout = 0 },
		"no credit":      func(p *Party) { p.Credit.Messages = 0 },
		"many devices":   func(p *Party) { p.Names = slices.Repeat(p.Names, MaxLinks+1) },
		"an empty name":  func(p *Party) { p.Names = []Name{{}} },
		"a long name":    func(p *Party) { p.Names = []Name{make(Name, MaxName+1)} },
	} {
		party := sampleParty
		spoil(&party)
		_, err := ParseAcceptance(Encode(&party))
		assert.Error(t, err, name)
	}
	for _, pairs := range [][]Pair{nil, {{2, 0}}, {{0, 3}}, {{-1, 0}}, {{0, -1}}, make([]Pair, MaxLinks+1)} {
		assert.Error(t, ValidatePairs(pairs, 2, 3), "%v", pairs)
	}
}

func TestBodiesOutsideTheLimitsAreRefused(t *testing.T) {
	most := make([]Grant, MaxLinks)
	require.NoError(t, new(Announcement).Parse((&Announcement{Size: MaxMessage, Grants: most}).Append(nil)))
	for name, f := range map[string]Frame{
		"a message over the limit": {Type: Announce, Body: (&Announcement{Size: MaxMessage + 1}).Append(nil)},
		"a negative size":          {Type: Announce, Body: (&Announcement{Size: -1}).Append(nil)},
		"too many keys":            {Type: Announce, Body: (&Announcement{Grants: append(most, Grant{})}).Append(nil)},
		"half a key":               {Type: Answer, Body: make([]byte, 9+8)},
		"an unknown status":        {Type: Answer, Body: (&Reply{Status: Quarantined + 1}).Append(nil)},
		"an extent cut short":      {Type: Extents, Body: make([]byte, ExtentSize-1)},
		"an empty extent":          {Type: Extents, Body: make([]byte, ExtentSize)},
		"too many extents":         {Type: Extents, Body: AppendExtents(nil, slices.Repeat([]Extent{{0, 1}}, MaxExtents+1))},
		"an unknown request":       {Type: Ask, Body: (&Request{Verb: Drain + 1}).Append(nil)},
		"a short mask":             {Type: Want, Body: make([]byte, 7)},
	} {
		_, err := f.recode()
		assert.Error(t, err, name)
	}
}

func TestTheLongestControlFrameFitsTheSmallestPacket(t *testing.T) {
	most := make([]Grant, MaxLinks)
	for _, body := range [][]byte{
		(&Announcement{Grants: most}).Append(nil),
		(&Reply{Grants: most}).Append(nil),
		(&Reply{Status: Failed, Text: string(make([]byte, 10*MaxText))}).Append(nil),
		new(Request).Append(nil),
	} {
		assert.LessOrEqual(t, len(body), MaxControlBody)
	}
	assert.LessOrEqual(t, HeaderSize+FrameHeaderSize+MaxControlBody, MinPacket)
}

func TestSecretsThatDifferInAnyBitAreUnequal(t *testing.T) {
	require.True(t, sampleSecret.Equal(Secret{sampleSecret[0], sampleSecret[1]}))
	for bit := range 128 {
		other := sampleSecret
		other[bit/64] ^= 1 << (bit % 64)
		require.False(t, sampleSecret.Equal(other), "bit %d", bit)
	}
}

package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Each target requires that its parser does not panic, and that what it accepts
// is within the limits and survives being encoded again.

func FuzzPacket(f *testing.F) {
	packet := encodeHeader(Header{Conn: 1, Kind: Data})
	for _, frame := range sampleFrames() {
		f.Add(append(encodeHeader(Header{Conn: 1, Kind: Data}), frame.encode()...))
		packet = append(packet, frame.encode()...)
	}
	f.Add(packet)
	f.Fuzz(func(t *testing.T, packet []byte) {
		var h Header
		rest, err := h.Parse(packet)
		if err != nil {
			return
		}
		again := encodeHeader(h)
		for len(rest) > 0 {
			var frame Frame
			tag, payload, after, whole := CutMessage(rest)
			if rest, err = frame.Parse(rest); whole {
				require.Equal(t, Frame{Type: Message, Word: tag, Body: payload}, frame)
				require.Equal(t, rest, after)
			}
			if err != nil {
				return
			}
			again = append(again, frame.encode()...)
		}
		require.Equal(t, packet, again)
	})
}

func FuzzFrameBody(f *testing.F) {
	for _, frame := range sampleFrames() {
		f.Add(byte(frame.Type), frame.Body)
	}
	f.Fuzz(func(t *testing.T, typ byte, body []byte) {
		frame := Frame{Type: FrameType(typ), Body: body}
		if again, err := frame.recode(); err == nil {
			require.Equal(t, string(body), string(again))
		}
	})
}

func FuzzServed(f *testing.F) {
	for _, frame := range sampleFrames() {
		if frame.Type == Put || frame.Type == Get {
			f.Add(frame.Body, uint32(1<<20))
		}
	}
	f.Add(AppendGet(nil, Extent{1<<63 - 1, 2}), uint32(8))
	f.Fuzz(func(t *testing.T, body []byte, length uint32) {
		check := func(e Extent) {
			require.GreaterOrEqual(t, e.Offset, int64(0))
			require.Positive(t, e.Len)
			require.Equal(t, uint64(e.Offset)+uint64(e.Len) <= uint64(length), e.Within(int64(length)))
		}
		if e, payload, err := ParsePut(body); err == nil {
			check(e)
			require.Len(t, payload, e.Len)
		}
		if e, err := ParseGet(body); err == nil {
			check(e)
			require.LessOrEqual(t, e.Len, MaxBody)
		}
	})
}

func FuzzAttachment(f *testing.F) {
	f.Add(^uint64(0))
	f.Fuzz(func(t *testing.T, word uint64) {
		const unused = 1 << 55
		a := ParseAttachment(word)
		require.GreaterOrEqual(t, a.Length, int64(0))
		require.Equal(t, word&^unused, a.Word())
	})
}

// fuzzEnvelope gives a parser's check the input as text, as bytes, and sealed
// afresh, since a fuzzer would seldom get past the CRC.
func fuzzEnvelope(f *testing.F, e envelope, sealed []byte, check func(t *testing.T, sealed []byte)) {
	f.Add(sealed)
	f.Add(e.toText(sealed))
	f.Add(sealed[2 : len(sealed)-4])
	f.Fuzz(func(t *testing.T, input []byte) {
		check(t, input)
		check(t, e.seal(input))
		if sealed, err := e.fromText(input); err == nil {
			check(t, sealed)
		}
	})
}

func FuzzToken(f *testing.F) {
	fuzzEnvelope(f, tokenEnvelope, sampleToken.Bytes(), func(t *testing.T, sealed []byte) {
		token, err := ParseToken(sealed)
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, token.Length, int64(0))
		require.Equal(t, sealed, token.Bytes())
		again, err := ParseTokenText(token.Text())
		require.NoError(t, err)
		require.Equal(t, token, again)
	})
}

func FuzzAddress(f *testing.F) {
	fuzzEnvelope(f, addressEnvelope, sampleAddress.Bytes(), func(t *testing.T, sealed []byte) {
		address, err := ParseAddress(sealed)
		if err != nil {
			return
		}
		require.NotEmpty(t, address.Routes)
		for _, route := range address.Routes {
			require.NotEmpty(t, route.Names)
			require.LessOrEqual(t, len(route.Names), MaxLinks)
		}
		if sealed = address.Bytes(); len(sealed) <= addressEnvelope.limit { // escapes may lengthen it
			again, err := parseAddressText(AddressText(sealed))
			require.NoError(t, err)
			require.Equal(t, address, again)
		}
	})
}

func FuzzParty(f *testing.F) {
	f.Add(Encode(&sampleParty))
	f.Fuzz(func(t *testing.T, body []byte) {
		party, err := ParseAcceptance(body)
		if err != nil {
			return
		}
		again, err := ParseAcceptance(Encode(&party))
		require.NoError(t, err)
		require.Equal(t, Encode(&party), Encode(&again))
	})
}

func FuzzGreeting(f *testing.F) {
	const called = 2
	f.Add(Encode(&sampleGreeting))
	f.Fuzz(func(t *testing.T, body []byte) {
		g, err := ParseGreeting(body)
		if err != nil || g.Party.Validate() != nil || ValidatePairs(g.Pairs, len(g.Party.Names), called) != nil {
			return
		}
		for _, p := range g.Pairs {
			require.NotEmpty(t, g.Party.Names[p[0]])
			require.Less(t, uint(p[1]), uint(called))
		}
	})
}

func FuzzHandle(f *testing.F) {
	f.Add(uint8(4), uint64(1), uint64(2))
	f.Fuzz(func(t *testing.T, count uint8, key, base uint64) {
		grants := make([]Grant, count)
		for i := range grants {
			grants[i] = Grant{Key: key + uint64(i), Base: base - uint64(i)}
		}
		if h, err := ParseHandle(grants); err == nil {
			require.Equal(t, grants, HandleGrants(h))
		}
	})
}

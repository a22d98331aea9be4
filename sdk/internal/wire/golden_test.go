package wire

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

var update = flag.Bool("update", false, "rewrite the golden files; a released version's must never change")

var (
	sampleSecret = Secret{0x1112131415161718, 0x2122232425262728}
	sampleToken  = Token{Owner: 0x0102030405060708, Window: 9, Secret: sampleSecret, Length: 1 << 33, Writable: true}
	sampleName   = Name{2, 0, 0x1b, 0x58, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}
	sampleGrants = []Grant{{Key: 0xa1a2a3a4, Base: 0x7f0000001000}, {Key: 0xb1b2b3b4b5b6b7b8}}

	sampleAddress = Address{Version: Version, Incarnation: 0x0102030405060708, Secret: sampleSecret, Routes: []Route{
		{Transport{Provider: "tcp", Endpoint: "rdm", Scope: "tcp;ofi_rxm"}, []Name{sampleName}},
	}}
	sampleParty = Party{
		Incarnation: 0x0102030405060708, Conn: 0xc1c2c3c4c5c6c7c8, Names: []Name{sampleName}, Packet: 8192, Window: 32,
		Transfer: 1 << 20, Credit: credit.Amount{Messages: 8192, Bytes: 8 << 20}, Timeout: 5 * time.Second, Attempt: 3,
	}
	sampleGreeting = Greeting{Version: Version, Secret: sampleSecret, Party: sampleParty, Pairs: []Pair{{0, 0}, {0, 1}}}
)

// golden collects named encodings, one to a line, and compares them with a file when the test ends.
func golden(t *testing.T, name string) func(format string, args ...any) {
	var got strings.Builder
	t.Cleanup(func() {
		path := filepath.Join("testdata", fmt.Sprintf("%s.v%d.golden", name, Version))
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got.String(), "the encoding has changed, which takes a new version")
	})
	return func(format string, args ...any) { fmt.Fprintf(&got, format+"\n", args...) }
}

func TestTokensKeepTheirEncoding(t *testing.T) {
	record := golden(t, "tokens")
	for _, token := range []Token{sampleToken, {Owner: 1, Window: 2, Secret: Secret{3, 4}}} {
		record("%x\n%s", token.Bytes(), token.Text())
		parsed, err := ParseTokenText(token.Text())
		require.NoError(t, err)
		assert.Equal(t, token, parsed)
	}
}

func TestAddressesKeepTheirEncoding(t *testing.T) {
	sealed := sampleAddress.Bytes()
	golden(t, "address")("%x %s %x\n%s", sealed[:2], sealed[2:len(sealed)-4], sealed[len(sealed)-4:], AddressText(sealed))
	parsed, err := parseAddressText(AddressText(sealed))
	require.NoError(t, err)
	diff.Require(t, sampleAddress, parsed)
}

func parseAddressText(text []byte) (Address, error) {
	sealed, err := AddressBytes(text)
	if err != nil {
		return Address{}, err
	}
	return ParseAddress(sealed)
}

func encodeHeader(h Header) []byte {
	packet := make([]byte, HeaderSize)
	h.Put(packet)
	return packet
}

func TestPacketsKeepTheirEncoding(t *testing.T) {
	record := golden(t, "packets")
	for _, packet := range []struct {
		name   string
		header Header
		body   []byte
	}{
		{"data", Header{0xc1c2c3c4c5c6c7c8, Data, AckNow, 0x0102, 0x11121314, 0x21222324, credit.Amount{Messages: 0x31323334, Bytes: 0x41424344}}, nil},
		{"signal", Header{Conn: 1, Kind: Signal, Flags: Heartbeat, Ack: 2}, nil},
		{"greet", Header{Kind: Greet}, Encode(&sampleGreeting)},
		{"welcome", Header{Conn: 1, Kind: Welcome}, Encode(&sampleParty)},
		{"bye", Header{Conn: 1, Kind: Bye, Flags: Drained, Ack: 2}, nil},
	} {
		encoded := encodeHeader(packet.header)
		record("%s", strings.TrimSpace(fmt.Sprintf("%-8s%x %s", packet.name, encoded, packet.body)))
		var parsed Header
		body, err := parsed.Parse(append(encoded, packet.body...))
		require.NoError(t, err)
		assert.Equal(t, packet.header, parsed)
		assert.Equal(t, string(packet.body), string(body))
	}

	greeting, err := ParseGreeting(Encode(&sampleGreeting))
	require.NoError(t, err)
	diff.Require(t, sampleGreeting, greeting)
	acceptance, err := ParseAcceptance(Encode(&sampleParty))
	require.NoError(t, err)
	diff.Require(t, sampleParty, acceptance.Party)
}

type namedFrame struct {
	name string
	Frame
}

func sampleFrames() []namedFrame {
	const tag, id = 0x7172737475767778, 0x0102
	mask := AppendMask(nil, 0xffff0000)
	ask := func(verb Verb, args ...uint64) Frame {
		r := Request{Verb: verb, Window: 9}
		copy(r.Args[:], args)
		return Frame{Ask, 0, id, r.Append(nil)}
	}
	answer := func(r Reply) Frame { return Frame{Answer, 0, id, r.Append(nil)} }
	attachment := Attachment{Length: 1 << 33, Writable: true, Persistent: true, Skew: 5, Atomics: AtomicsByOwner}
	return []namedFrame{
		{"message", Frame{Message, 0, tag, []byte("hello")}},
		{"message more passed", Frame{Message, More | Passed, tag, []byte("he")}},
		{"announce", Frame{Announce, 0, tag, (&Announcement{ID: id, Size: 1 << 33, Grants: sampleGrants}).Append(nil)}},
		{"release dropped", Frame{Release, Dropped, id, nil}},
		{"withdraw", Frame{Withdraw, 0, id, nil}},
		{"want", Frame{Want, 0, tag, mask}},
		{"unwant", Frame{Unwant, 0, tag, mask}},
		{"unwant all", Frame{UnwantAll, 0, 0, nil}},
		{"spent", Frame{Spent, 0, tag, mask}},
		{"link down", Frame{LinkDown, 0, 3, nil}},
		{"ask echo", ask(Echo)},
		{"ask attach", ask(Attach, sampleSecret[:]...)},
		{"ask revoke", ask(Revoke, 1)},
		{"ask notify", ask(Notify, 42)},
		{"ask flush", ask(Flush, 4096, 8192)},
		{"ask atomic", ask(Atomic, 1, 2, 3, 4, 5, 6)},
		{"answer value", answer(Reply{Value: 42})},
		{"answer attach", answer(Reply{Value: attachment.Word(), Grants: sampleGrants})},
		{"answer no window", answer(Reply{Status: NoWindow})},
		{"answer denied", answer(Reply{Status: Denied})},
		{"answer failed", answer(Reply{Status: Failed, Text: "disk full"})},
		{"answer full", answer(Reply{Status: Full})},
		{"access", Frame{Access, 0, 9, (&Permit{Writes: WritesHeld, Grants: sampleGrants}).Append(nil)}},
		{"origin", Frame{Origin, 0, 3<<16 | 7000, nil}},
		{"ask shutting down", ask(Revoke, uint64(ShuttingDown))},
		{"ask suspend", ask(Suspend)},
		{"answer quarantined", answer(Reply{Status: Quarantined})},
		{"detach", Frame{Detach, 0, 9, AppendCount(nil, 2)}},
		{"moved", Frame{Moved, 0, 1 << 40, AppendCount(nil, 4096)}},
		{"verify", Frame{Verify, 0, 1, nil}},
		{"ask confirm", ask(Confirm)},
		{"answer puts only", answer(Reply{Value: Attachment{Length: 8, ServesWrites: true}.Word()})},
		{"put", Frame{Put, 0, 9, append(AppendPut(nil, 1<<33), "hello"...)}},
		{"get", Frame{Get, 0, 9, AppendGet(nil, Extent{1 << 33, 5})}},
		{"get of message", Frame{Get, OfMessage, id, AppendGet(nil, Extent{4096, MaxBody})}},
		{"stored", Frame{Stored, 0, 1 << 40, AppendCount(nil, 64)}},
		{"got", Frame{Got, 0, 1 << 40, []byte("hello")}},
		{"refused", Frame{Refused, 0, 1 << 40, (&Reply{Status: Failed, Text: "it has shrunk"}).Append(nil)}},
		{"announce keyless", Frame{Announce, Keyless, tag, (&Announcement{ID: id, Size: 1 << 33}).Append(nil)}},
		{"answer keyless", answer(Reply{Value: Attachment{Length: 8, Keyless: true}.Word()})},
		{"ask share", ask(Share)},
		{"answer share", answer(Reply{Value: 4099, Grants: HandleGrants(Handle{0: 1, 8: 2, 63: 3})})},
		{"widen", Frame{Widen, 0, 1 << 17, nil}},
		{"answer placed", answer(Reply{Value: attachment.Word(), Grants: []Grant{NoGrant, sampleGrants[0]}})},
		{"reopen", Frame{Reopen, 0, 3, sampleName}},
		{"announce on gpu", Frame{Announce, Keyless | OnGPU, tag, (&Announcement{ID: id, Size: 1 << 33}).Append(nil)}},
		{"ask borrow", ask(Borrow)},
		{"answer borrow", answer(Reply{Value: Loan{ID: 7, Size: 2 << 20}.Word(), Grants: sampleGrants})},
		{"extents", Frame{Extents, 0, 7, AppendExtents(nil, []Extent{{1 << 33, 1 << 20}, {0, 5}})}},
		{"ask fill", ask(Fill, id, 7)},
		{"ask drain", ask(Drain, 0, 7)},
		{"return", Frame{Return, 0, 7, nil}},
	}
}

func (f *Frame) encode() []byte { return AppendFrame(nil, f.Type, f.Flags, f.Word, f.Body) }

// recode parses a frame's body as its type demands, and encodes it again.
func (f *Frame) recode() ([]byte, error) {
	switch f.Type {
	case Announce:
		var a Announcement
		err := a.Parse(f.Body)
		return a.Append(nil), err
	case Want, Unwant, Spent:
		mask, err := ParseMask(f.Body)
		return AppendMask(nil, mask), err
	case Put:
		e, payload, err := ParsePut(f.Body)
		return append(AppendPut(nil, e.Offset), payload...), err
	case Get:
		e, err := ParseGet(f.Body)
		return AppendGet(nil, e), err
	case Extents:
		extents, err := ParseExtents(nil, f.Body)
		return AppendExtents(nil, extents), err
	case Refused:
		r, err := ParseRefusal(f.Body)
		return r.Append(nil), err
	case Detach, Moved, Stored:
		count, err := ParseCount(f.Body)
		return AppendCount(nil, count), err
	case Reopen:
		return ParseReopen(f.Body)
	case Access:
		var p Permit
		err := p.Parse(f.Body)
		return p.Append(nil), err
	case Ask:
		var r Request
		err := r.Parse(f.Body)
		return r.Append(nil), err
	case Answer:
		var r Reply
		err := r.Parse(f.Body)
		return r.Append(nil), err
	}
	return f.Body, nil
}

func TestFramesKeepTheirEncoding(t *testing.T) {
	record, covered := golden(t, "frames"), make(map[FrameType]bool)
	for _, f := range sampleFrames() {
		encoded := f.encode()
		record("%s", strings.TrimSpace(fmt.Sprintf("%-20s%x %x", f.name, encoded[:FrameHeaderSize], encoded[FrameHeaderSize:])))
		var parsed Frame
		rest, err := parsed.Parse(append(encoded, "next"...))
		require.NoError(t, err, f.name)
		assert.Equal(t, "next", string(rest), f.name)
		parsed.Body, err = parsed.recode()
		require.NoError(t, err, f.name)
		assert.Equal(t, encoded, parsed.encode(), f.name)
		covered[f.Type] = true
	}
	for typ := range 256 {
		_, err := new(Frame).Parse(AppendFrame(nil, FrameType(typ), 0, 0, nil))
		assert.Equal(t, covered[FrameType(typ)], err == nil, "type %d has a sample if it parses", typ)
	}
}

func TestALongBodyKeepsItsEncoding(t *testing.T) {
	for size, want := range map[int]string{1<<16 - 1: "0102ffff", 1 << 16: "01820000", MaxBody: "0182ffff"} {
		encoded := AppendFrame(nil, Message, Passed, 7, make([]byte, size))
		assert.Equal(t, want, fmt.Sprintf("%x", encoded[:4]))
		var f Frame
		rest, err := f.Parse(encoded)
		require.NoError(t, err)
		assert.Equal(t, []int{0, size, int(Passed)}, []int{len(rest), len(f.Body), int(f.Flags)})
		_, err = f.Parse(encoded[:len(encoded)-1])
		assert.Error(t, err)
	}
}

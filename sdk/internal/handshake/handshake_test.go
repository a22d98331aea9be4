package handshake

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/credit"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

var update = flag.Bool("update", false, "rewrite the golden file; a released version's must never change")

var (
	direct = wire.Transport{Provider: "efa-direct", Endpoint: "rdm"}
	msg    = wire.Transport{Provider: "tcp", Endpoint: "msg"}
	rdm    = wire.Transport{Provider: "tcp", Endpoint: "rdm", Scope: "tcp;ofi_rxm"}
)

// side is what one side brings to a handshake, and what it takes away.
type side struct {
	secret     []byte
	transports []wire.Transport
	party      *wire.Party
	pairs      []wire.Pair    // the dialer brings them, and the listener takes them
	counts     [][]wire.Count // what it says in each round

	heard  [][]wire.Count
	chosen int
	theirs *wire.Party
	err    error
	said   [][]byte // the preamble, then each step
}

func newSides(secret string) (d, l *side) {
	party := func(id byte) *wire.Party {
		return &wire.Party{
			Incarnation: wire.Incarnation(id), Conn: wire.ConnID(id) + 10, Names: []wire.Name{{id, 0}, {id, 1}}, Packet: 8192, Window: 32,
			Transfer: 1 << 20, Credit: credit.Amount{Messages: 8192, Bytes: 8 << 20}, Timeout: 5 * time.Second,
		}
	}
	return &side{secret: []byte(secret), transports: []wire.Transport{direct, msg, rdm}, party: party(1), pairs: []wire.Pair{{0, 0}, {1, 1}}},
		&side{secret: []byte(secret), transports: []wire.Transport{rdm, msg}, party: party(2)}
}

type stream struct {
	io.Reader
	io.Writer
}

// recording keeps a copy of each write.
type recording struct {
	io.ReadWriter
	said *[][]byte
}

func (r recording) Write(b []byte) (int, error) {
	*r.said = append(*r.said, slices.Clone(b))
	return r.ReadWriter.Write(b)
}

func (s *side) dial(rw io.ReadWriter) {
	d := NewDialer(recording{rw, &s.said}, s.secret)
	s.chosen, s.theirs, s.err = d.Propose(s.transports)
	for _, ours := range s.counts {
		if s.err == nil {
			var theirs []wire.Count
			theirs, s.err = d.Compare(Join{s.party, s.pairs, ours})
			s.heard = append(s.heard, theirs)
		}
	}
	if s.err == nil {
		_, s.err = d.Join(s.party, s.pairs)
	}
}

func (s *side) listen(rw io.ReadWriter) {
	l := NewListener(recording{rw, &s.said}, s.secret)
	var join Join
	if s.chosen, s.err = l.Hear(s.transports); s.err == nil {
		join, s.err = l.Offer(s.transports[s.chosen], s.party)
	}
	s.theirs, s.pairs = join.Party, join.Pairs
	for _, ours := range s.counts {
		if s.err == nil && join.Counts != nil {
			s.heard = append(s.heard, join.Counts)
			join.Counts, s.err = l.Compare(ours)
		}
	}
	if s.err == nil {
		s.err = l.Ready(0)
	}
}

func converse(d, l *side) {
	near, far := net.Pipe()
	_ = near.SetDeadline(time.Now().Add(time.Minute))
	var listening sync.WaitGroup
	listening.Go(func() {
		defer far.Close()
		l.listen(far)
	})
	d.dial(near)
	_ = near.Close()
	listening.Wait()
}

// scripted plays the other side from a recording.
func scripted(said ...[]byte) io.ReadWriter {
	return stream{bytes.NewReader(slices.Concat(said...)), io.Discard}
}

func TestBothSidesAgreeOnTheDialersFavourite(t *testing.T) {
	for _, secret := range []string{"", "a shared secret"} {
		d, l := newSides(secret)
		converse(d, l)
		require.NoError(t, d.err)
		require.NoError(t, l.err)
		assert.Equal(t, msg, d.transports[d.chosen])
		assert.Equal(t, msg, l.transports[l.chosen])
		diff.Require(t, l.party, d.theirs)
		diff.Require(t, d.party, l.theirs)
		assert.Equal(t, d.pairs, l.pairs)
	}
}

func TestCountsAreComparedUntilTheDialerJoins(t *testing.T) {
	d, l := newSides("")
	d.counts = [][]wire.Count{{wire.Quiet, wire.Quiet}, {wire.Quiet, wire.Kept}}
	l.counts = [][]wire.Count{{wire.Busy, wire.Live}, {wire.Quiet, wire.Quiet}}
	converse(d, l)
	require.NoError(t, d.err)
	require.NoError(t, l.err)
	assert.Equal(t, d.counts, l.heard)
	assert.Equal(t, l.counts, d.heard)
	assert.JSONEq(t, `{"counts":["busy","live"]}`, string(l.said[3][4:]))
}

func TestTheStepsKeepTheirEncoding(t *testing.T) {
	d, l := newSides("a shared secret")
	converse(d, l)
	require.NoError(t, d.err)
	require.Len(t, l.said, len(d.said))

	// The nonces are random. The proofs get their names only if they are what the format says.
	var hello, challenge step
	require.NoError(t, json.Unmarshal(d.said[1][4:], &hello))
	require.NoError(t, json.Unmarshal(l.said[1][4:], &challenge))
	encode := base64.StdEncoding.EncodeToString
	proof := func(label string) string {
		mac := hmac.New(sha256.New, d.secret)
		mac.Write(slices.Concat([]byte(label), hello.Nonce, challenge.Nonce))
		return encode(mac.Sum(nil))
	}
	names := strings.NewReplacer(encode(hello.Nonce), "DIALER NONCE", encode(challenge.Nonce), "LISTENER NONCE",
		proof("weft dialer"), "DIALER PROOF", proof("weft listener"), "LISTENER PROOF")

	got := fmt.Sprintf("-> %x\n<- %x\n", d.said[0], l.said[0])
	for i := 1; i < len(d.said); i++ {
		got += names.Replace(fmt.Sprintf("-> %x %s\n<- %x %s\n", d.said[i][:4], d.said[i][4:], l.said[i][:4], l.said[i][4:]))
	}
	d, l = newSides("")
	d.secret = []byte("only here")
	converse(d, l)
	refusal := l.said[len(l.said)-1]
	got += fmt.Sprintf("\n<- %x %s\n", refusal[:4], refusal[4:])

	path := fmt.Sprintf("testdata/steps.v%d.golden", wire.Version)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(want), got, "the encoding has changed, which takes a new version")
}

func TestBothSidesLearnWhyAHandshakeFailed(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(d, l *side)
		want  string
	}{
		"different secrets":       {func(d, _ *side) { d.secret = []byte("another") }, "secrets differ"},
		"no secret at the dialer": {func(d, _ *side) { d.secret = nil }, "only one side has a shared secret"},
		"none at the listener":    {func(_, l *side) { l.secret = nil }, "only one side has a shared secret"},
		"no common provider":      {func(d, _ *side) { d.transports = d.transports[:1] }, `no provider in common.*efa-direct.*tcp/msg`},
		"another scope":           {func(d, _ *side) { d.transports = []wire.Transport{{Provider: "tcp", Endpoint: "rdm"}} }, "tcp;ofi_rxm"},
		"the dialer's terms":      {func(d, _ *side) { d.party.Packet = 1 }, "packet size, 1,"},
		"the listener's terms":    {func(_, l *side) { l.party.Window = 1000 }, "window, 1000,"},
		"no device":               {func(_, l *side) { l.party.Names = nil }, "lists no device"},
		"a link to nowhere":       {func(d, _ *side) { d.pairs[1][1] = 2 }, "not listed"},
		"too few counts":          {func(d, _ *side) { d.counts = [][]wire.Count{{wire.Live}} }, "malformed"},
		"too few in the answer": {func(d, l *side) {
			d.counts, l.counts = [][]wire.Count{{wire.Live, wire.Live}}, [][]wire.Count{{wire.Live}}
		}, "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			d, l := newSides("a shared secret")
			test.spoil(d, l)
			converse(d, l)
			for _, err := range []error{d.err, l.err} {
				require.Error(t, err)
				assert.Regexp(t, test.want, err.Error())
			}
		})
	}
}

func TestAnotherVersionIsAClearErrorOnBothSides(t *testing.T) {
	later := binary.LittleEndian.AppendUint32([]byte("WEFT"), wire.Version+1)
	want := fmt.Sprintf("the peer speaks protocol version %d and this node version %d; upgrade the older side", wire.Version+1, wire.Version)
	d, l := newSides("")
	d.dial(scripted(later))
	l.listen(scripted(later))
	require.EqualError(t, d.err, want)
	require.EqualError(t, l.err, want)
	assert.Equal(t, d.said, l.said, "each sends its preamble and no more, so the other can name both versions too")
}

func TestARecordedHandshakeCannotBePlayedAgain(t *testing.T) {
	d, l := newSides("a shared secret")
	converse(d, l)
	require.NoError(t, d.err)
	laterDialer, laterListener := newSides("a shared secret")
	laterListener.listen(scripted(d.said...))
	laterDialer.dial(scripted(l.said...))
	assert.ErrorContains(t, laterListener.err, "secrets differ")
	assert.ErrorContains(t, laterDialer.err, "secrets differ")
	for _, s := range []*side{laterDialer, laterListener} {
		assert.NotContains(t, string(slices.Concat(s.said...)), `"party"`, "terms go only to who has the secret")
	}
}

func framed(body string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)
}

func TestWhatIsNoHandshakeIsTurnedAway(t *testing.T) {
	preamble := binary.LittleEndian.AppendUint32([]byte("WEFT"), wire.Version)
	for want, input := range map[string][][]byte{
		`it began with "GET "`:    {[]byte("GET ")},
		"only one side uses TLS":  {{0x16, 3, 1, 2}},
		"over the limit of 32768": {preamble, {0xff, 0xff, 0xff, 0xff}},
		"broke off":               {preamble, framed("{}")[:5]},
		"step is malformed":       {preamble, framed(`{"nonce":"AAAA"}`)},
		`\x1b[2J`:                 {preamble, framed(`{"refusal":"\u001b[2J"}`)},
	} {
		d, l := newSides("")
		d.dial(scripted(input...))
		l.listen(scripted(input...))
		assert.ErrorContains(t, d.err, want)
		assert.ErrorContains(t, l.err, want)
	}
}

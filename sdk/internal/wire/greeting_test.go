package wire

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAProofHoldsOnlyForItsOwnGreeting(t *testing.T) {
	proved := Greeting{Version: Version, Party: sampleParty, Proof: sampleSecret.Prove(Greet, &sampleParty, 0)}
	golden(t, "proofs")("%s\n%x", Encode(&proved), sampleSecret.Prove(Welcome, &sampleParty, 7))
	assert.True(t, proved.Knows(sampleSecret))
	assert.True(t, sampleGreeting.Knows(sampleSecret))
	assert.False(t, proved.Knows(Secret{1, 2}))
	for name, edit := range map[string]func(*Greeting){
		"no proof":       func(g *Greeting) { g.Proof = nil },
		"another node":   func(g *Greeting) { g.Party.Incarnation++ },
		"another id":     func(g *Greeting) { g.Party.Conn++ },
		"a later try":    func(g *Greeting) { g.Party.Attempt++ },
		"another device": func(g *Greeting) { g.Party.Names = []Name{{1}} },
	} {
		g := proved
		edit(&g)
		assert.False(t, g.Knows(sampleSecret), name)
	}

	answer := Acceptance{Party: sampleParty, Proof: sampleSecret.Prove(Welcome, &sampleParty, 7)}
	assert.True(t, answer.Knows(sampleSecret, 7))
	assert.False(t, answer.Knows(sampleSecret, 8))
	answer.Proof = proved.Proof
	assert.False(t, answer.Knows(sampleSecret, 0), "a greeting's proof, sent back")
}

func TestAnAddressesContactsAreChecked(t *testing.T) {
	address, good := sampleAddress, netip.MustParseAddrPort("[fe80::b]:7000")
	address.Contacts, address.Features = []netip.AddrPort{good}, Supported
	parsed, err := ParseAddress(address.Bytes())
	require.NoError(t, err)
	assert.Equal(t, address, parsed)

	bad := [][]netip.AddrPort{slices.Repeat(address.Contacts, MaxContacts+1), {{}}}
	for _, text := range []string{"0.0.0.0:7000", "127.0.0.1:0", "224.0.0.1:7000", "[fe80::b%\x1b]:7000"} {
		bad = append(bad, []netip.AddrPort{good, netip.MustParseAddrPort(text)})
	}
	for _, address.Contacts = range bad {
		_, err := ParseAddress(address.Bytes())
		assert.ErrorContains(t, err, "malformed", "%q", address.Contacts)
	}
}

//go:build linux

package main

import "github.com/weft-fabric/weft/sdk"

// The supervisor and a member talk in JSON on the member's standard input and
// output: first an enrolment, then orders one way and reports the other. The
// end of the input tells the member to shut down.

const memberVariable = "WEFT_SOAK_MEMBER"

// memberID counts the processes of a run, the steady ones first.
type memberID int

func (id memberID) steady() bool { return id < steadyMembers }

type enrolment struct {
	Plan plan
	ID   memberID
	// Secret keeps out whatever else takes the port of a killed member.
	Secret []byte
}

// contact is how to reach a member.
type contact struct {
	ID      memberID
	Listen  string
	Address sdk.Address
}

type order struct {
	// Roster lists the members to work with. An empty one means rest.
	Roster []contact
	// Measure asks for a usage, and leaves the roster as it is.
	Measure bool
}

type report struct {
	Ready *contact `json:",omitempty"`
	Usage *usage   `json:",omitempty"`
	Tally tally
}

// tally counts what a member has done.
type tally struct {
	Operations, Bytes                uint64
	Sessions, Cancels, Revokes, Lost uint64
	// Quarantined is the size of the regions that Close could not free.
	Quarantined uint64
}

func (t *tally) add(u tally) {
	t.Operations += u.Operations
	t.Bytes += u.Bytes
	t.Sessions += u.Sessions
	t.Cancels += u.Cancels
	t.Revokes += u.Revokes
	t.Lost += u.Lost
	t.Quarantined += u.Quarantined
}

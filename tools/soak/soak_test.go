//go:build linux

package main

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// These tests show that the soak can fail. `make test-soak` runs it.

func TestALaneNoticesWrongBytes(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	// Members with different seeds disagree on what every payload must hold.
	for name, serverSeed := range map[string]uint64{"same noise": 1, "other noise": 2} {
		t.Run(name, func(t *testing.T) {
			failures := make(chan error, 16)
			open := func(id memberID, seed uint64) (*member, contact) {
				p := plan{Seed: seed, Provider: config.TCP, Endpoint: config.EndpointMsg, PeerTimeout: time.Minute}
				m, self, err := openMember(enrolment{Plan: p, ID: id, Secret: []byte("secret")}, func(err error) { failures <- err })
				require.NoError(t, err)
				t.Cleanup(func() { require.NoError(t, m.node.Close()); m.servers.Wait() })
				return m, self
			}
			client, _ := open(0, 1)
			_, server := open(1, serverSeed)
			peer, err := client.connect(t.Context(), server, false)
			require.NoError(t, err)

			err = runLane(context.Background(), client, peer, 0, 1, 300)
			if serverSeed == 1 {
				require.NoError(t, err)
				require.Empty(t, failures)
				return
			}
			require.Error(t, err)
			if client.disconnected(err) {
				err = <-failures // the server saw it first, and hung up
			}
			require.ErrorContains(t, err, "wrong byte")
		})
	}
}

func TestAnInterruptedWriteMayLeaveOnlyOldOrNewBytes(t *testing.T) {
	before, after := []byte("aaaa"), []byte("bbbb")
	require.NoError(t, compareEither("window", []byte("abba"), before, after))
	require.ErrorContains(t, compareEither("window", []byte("abca"), before, after), "at 2 of 4")
}

func TestGrowthIsAFailure(t *testing.T) {
	base := usage{Goroutines: 7, Descriptors: 20, Heap: 4 << 20, Resident: 40 << 20}
	judge := func(u usage) error {
		if err := u.checkCounts(base, 0); err != nil {
			return err
		}
		return u.checkMemory(base)
	}
	require.NoError(t, judge(base))
	for what, grow := range map[string]func(*usage){
		"at rest":       func(u *usage) { u.Open[1]++ },
		"goroutines":    func(u *usage) { u.Goroutines += crcThreads + 1 },
		"descriptors":   func(u *usage) { u.Descriptors++ },
		"registrations": func(u *usage) { u.Registrations++ },
		"heap":          func(u *usage) { u.Heap += heapSlack + 1 },
		"resident":      func(u *usage) { u.Resident += residentSlack + 1 },
	} {
		grown := base
		grow(&grown)
		require.ErrorContains(t, judge(grown), what)
	}
}

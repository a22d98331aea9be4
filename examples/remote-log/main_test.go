//go:build cgo && linux

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/examples/internal/demotest"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{
		"main":  func(*rig.Parent) error { main(); return nil },
		"owner": owner,
	})
	m.Run()
}

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, `["begin" "set x 1" "commit"]`)
}

func owner(p *rig.Parent) error {
	node, err := sdk.Open(context.Background(), config.Config{Bind: "127.0.0.1", PeerTimeout: config.Duration(time.Minute)})
	if err != nil {
		return err
	}
	defer node.Close()
	_, token, err := host(node, p.Args[0])
	if err != nil {
		return err
	}
	listener, err := node.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	text, _ := token.MarshalText()
	p.Send("%s\n%s", listener.Addr(), text)
	return p.Hold()
}

func startOwner(t *testing.T, node *sdk.Node, path string) (*rig.Child, remoteLog) {
	child := rig.Start(t, "owner", rig.Args(path))
	peer, err := node.Dial(t.Context(), child.Line())
	require.NoError(t, err)
	token, err := sdk.ParseToken(child.Line())
	require.NoError(t, err)
	file, err := peer.Attach(t.Context(), token)
	require.NoError(t, err)
	return child, remoteLog{file}
}

// This shows that the log is whole wherever its owner stops. That a flush reaches
// the disk is for the SDK's own tests: a killed process leaves the page cache.
func TestAcknowledgedRecordsOutliveTheOwner(t *testing.T) {
	demotest.NeedLibfabric(t)
	node, path := sdktest.Node(t), filepath.Join(t.TempDir(), "log")
	child, log := startOwner(t, node, path)
	const least = 5
	var acknowledged [4][]string
	var writing, begun sync.WaitGroup
	for writer := range acknowledged {
		begun.Add(1)
		writing.Go(func() {
			hasBegun := sync.OnceFunc(begun.Done)
			defer hasBegun()
			for i := 0; ; i++ {
				if i == least {
					hasBegun()
				}
				record := fmt.Sprintf("%d:%d", writer, i)
				if err := log.append(t.Context(), []byte(record)); err != nil {
					assert.ErrorIs(t, err, sdk.ErrPeerLost)
					return
				}
				acknowledged[writer] = append(acknowledged[writer], record)
			}
		})
	}
	begun.Wait()
	child.Kill()
	writing.Wait()

	_, log = startOwner(t, node, path)
	require.NoError(t, log.append(t.Context(), []byte("after")))
	require.ErrorIs(t, log.append(t.Context(), make([]byte, logSize)), errFull)
	records, err := log.records(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "after", records[len(records)-1])
	for writer, want := range acknowledged {
		got := slices.DeleteFunc(slices.Clone(records), func(r string) bool { return !strings.HasPrefix(r, fmt.Sprint(writer, ":")) })
		// The append that failed may have taken effect.
		assert.Contains(t, [][]string{want, append(want, fmt.Sprintf("%d:%d", writer, len(want)))}, got)
	}
}

//go:build linux

package faults

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestAForeignPeerOfAnotherTCPGenerationGetsTheSettingThatMendsIt(t *testing.T) {
	library, err := sys.Library()
	if err != nil {
		rig.Missing(t, err.Error())
	}
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	open := func(provider config.Provider, deadline time.Duration) *sdk.Node {
		return sdktest.Node(t, sdktest.WithConfig(config.Config{
			Providers: []config.Provider{provider}, Bind: "127.0.0.1", ProgressDeadline: config.Duration(deadline),
		}))
	}
	region, err := open(config.Other("tcp;ofi_rxm"), hang).Register([]byte("older"))
	require.NoError(t, err)
	defer region.Close()
	window, err := region.Expose(0, region.Len(), sdk.ReadOnly)
	require.NoError(t, err)
	exported, done, err := window.Export()
	require.NoError(t, err)
	defer done()
	got := make([]byte, region.Len())
	readWith := func(node *sdk.Node) error {
		remote, err := node.AttachForeign(exported, int64(len(got)))
		require.NoError(t, err)
		return remote.Read(ctx, sdk.Bytes(got), 0)
	}

	newer := config.TCP
	if !library.Version.AtLeast(1, 18) {
		newer = config.Other("net") // which later took the name
	}
	err = readWith(open(newer, moment))
	require.ErrorIs(t, err, sdk.ErrStalled)
	advice := regexp.MustCompile(`another generation of the tcp provider.*providers = \["(.*?)"\]`).FindStringSubmatch(err.Error())
	require.NotNil(t, advice, "%v", err)

	require.NoError(t, readWith(open(config.Provider(advice[1]), hang)))
	assert.Equal(t, "older", string(got))
}

package multirail

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestPlainEFAUsesTheDeviceWithinAHost(t *testing.T) {
	onEFA(t, config.EFA, efaemu.Options{}, func(t *testing.T, l *lab) {
		const size = 70_000
		a, b := newClient(t, settings(l.provider)), newClient(t, settings(l.provider))
		toB, toA := sdktest.Connect(t, a.node, b.node)
		queue := a.submit(toB.SendOp(1, 7, a.filled(3, size).All()))
		m, err := toA.RecvPooled(b.ctx, 7)
		require.NoError(t, err)
		b.same(pattern(3, size), m.Data, "message")
		require.NoError(t, a.collect(queue, 1)[1].Err)
		assert.EqualValues(t, size, l.own().ReadBytes)
	})
}

package sdk_test

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sys"
)

func TestHandlesOpenObjectsThroughSysBesideTheNode(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 4 * kib
		d := c.duo()
		handles := d.b.Handles()
		if c.provider == config.SHM { // which is not libfabric's
			require.Empty(c, handles)
			return
		}
		require.Len(c, handles, len(d.b.Devices()))
		h := handles[0]
		assert.Equal(c, d.b.Devices()[0], h.Device)
		assert.Equal(c, h.Device.Layers, sys.GoString(h.Info.FabricAttr.ProvName))
		assert.Equal(c, sys.FI_THREAD_SAFE, h.Info.DomainAttr.Threading)

		var cq *sys.FidCq
		require.NoError(c, sys.CqOpen(h.Domain, &sys.CqAttr{Format: sys.FI_CQ_FORMAT_MSG, Size: 8}, &cq, nil))
		defer func() { assert.NoError(c, sys.Close(&cq.Fid)) }()
		var mr *sys.FidMr
		memory := c.mmap(size)
		require.NoError(c, sys.MrReg(h.Domain, unsafe.Pointer(&memory[0]), size, sys.FI_REMOTE_READ|sys.FI_REMOTE_WRITE, 0, 7, 0, &mr, nil))
		defer func() { assert.NoError(c, sys.Close(&mr.Fid)) }()
		c.exchange(d)
		if !c.takesForeignPeers() {
			return
		}

		// The node's own endpoint serves a registration that sys made.
		own, done := c.export(d, c.expose(c.alloc(d.b, 8), sdk.ReadOnly))
		defer done()
		own.Key, own.Base = sdk.ForeignKey(sys.MrKey(mr)), 0
		if h.Info.DomainAttr.MrMode&sys.FI_MR_VIRT_ADDR != 0 {
			own.Base = sdk.ForeignBase(uintptr(unsafe.Pointer(&memory[0])))
		}
		require.NoError(c, c.attachForeign(d.a, own, size).Write(c.ctx, sdk.Bytes(noise(1, size)), 0))
		c.same(noise(1, size), memory)
	})
}

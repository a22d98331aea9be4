//go:build cgo && linux

package sys_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
)

func TestAnInfoPrintsItsMembersByName(t *testing.T) {
	library(t)
	name := []byte("tcp\x00")
	hints := &sys.Info{Caps: sys.FI_RMA, EpAttr: &sys.EpAttr{Type: sys.FI_EP_MSG}, FabricAttr: &sys.FabricAttr{ProvName: &name[0]}}
	var list *sys.Info
	require.NoError(t, sys.Getinfo(sys.APIVersion(), "127.0.0.1", "", sys.FI_SOURCE, hints, &list))
	defer sys.Freeinfo(list)

	for _, info := range []*sys.Info{hints, list} {
		text := fmt.Sprint(info)
		assert.Regexp(t, `(?s)^fi_info:\n +caps: \[[^\n]* FI_RMA\b.* type: FI_EP_MSG\n.* prov_name: tcp\n.* nic:`, text)
		assert.Equal(t, 1, strings.Count(text, "fi_info:"))
	}
	assert.Contains(t, list.String(), "src_addr: fi_sockaddr_in://127.0.0.1:")

	hints.Handle = new(sys.Fid)
	assert.Contains(t, hints.String(), fmt.Sprintf("handle: %p\n", hints.Handle))
	assert.Equal(t, "<nil>", (*sys.Info)(nil).String())
}

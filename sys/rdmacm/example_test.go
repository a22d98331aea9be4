package rdmacm_test

import (
	"fmt"
	"net/netip"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/rdmacm"
)

// Listen for reliable connections, on a port that the kernel picks.
func ExampleListen() {
	var id *rdmacm.CmId
	if err := rdmacm.CreateId(nil, &id, nil, rdmacm.RDMA_PS_TCP); err != nil { // with no channel, calls wait
		fmt.Println(err)
		return
	}
	defer func() { _ = rdmacm.DestroyId(id) }()
	err := rdmacm.BindAddr(id, sys.NewSockaddr(netip.MustParseAddrPort("127.0.0.1:0")))
	if err == nil {
		err = rdmacm.Listen(id, 16)
	}
	fmt.Println(rdmacm.GetLocalAddr(id).AddrPort(), err)
}

package sys_test

import (
	"fmt"

	"github.com/weft-fabric/weft/sys"
)

// List the tcp provider's connected endpoints on loopback.
func ExampleGetinfo() {
	hints, err := sys.Allocinfo()
	if err != nil {
		fmt.Println(err)
		return
	}
	defer sys.Freeinfo(hints) // frees the provider's name too
	hints.FabricAttr.ProvName = sys.CString("tcp")
	hints.EpAttr.Type = sys.FI_EP_MSG

	var list *sys.Info
	if err := sys.Getinfo(sys.APIVersion(), "127.0.0.1", "", sys.FI_SOURCE, hints, &list); err != nil {
		fmt.Println(err)
		return
	}
	defer sys.Freeinfo(list)
	for info := list; info != nil; info = info.Next {
		fmt.Println(sys.GoString(info.DomainAttr.Name), info.EpAttr.Type)
	}
}

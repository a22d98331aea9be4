package verbs_test

import (
	"fmt"
	"unsafe"

	"github.com/weft-fabric/weft/sys/verbs"
)

// List the host's RDMA devices. examples/verbs-pingpong goes on to connect a queue pair.
func ExampleGetDeviceList() {
	var count int32
	list, err := verbs.GetDeviceList(&count)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer verbs.FreeDeviceList(list)
	for _, device := range unsafe.Slice(list, count) {
		fmt.Println(verbs.GetDeviceName(device))
	}
}

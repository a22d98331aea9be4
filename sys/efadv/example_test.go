package efadv_test

import (
	"fmt"
	"unsafe"

	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/verbs"
)

// Ask each EFA device for the size of its largest read or write.
func ExampleQueryDevice() {
	var count int32
	list, err := verbs.GetDeviceList(&count)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer verbs.FreeDeviceList(list)
	for _, device := range unsafe.Slice(list, count) {
		context, err := verbs.OpenDevice(device)
		if err != nil {
			fmt.Println(err)
			continue
		}
		var attr efadv.DeviceAttr
		if efadv.QueryDevice(context, &attr, uint32(unsafe.Sizeof(attr))) == nil { // another kind of device refuses
			fmt.Println(attr.MaxRdmaSize)
		}
		_ = verbs.CloseDevice(context)
	}
}

package sys

import (
	"fmt"
	"strings"
	"unsafe"
)

// String describes this entry of the list as `fi_info -v` does: one member a line, with
// the names that the loaded library has for flags. Without a library, it says why there is none.
func (info *Info) String() string {
	if info == nil {
		return "<nil>"
	}
	// A newer library would read past the end of attributes that are in Go's memory.
	whole, err := Dupinfo(info)
	if err != nil {
		return fmt.Sprintf("fi_info: (%v)", err)
	}
	defer Freeinfo(whole)
	// The library would follow the handle, and that of a connection request does not last.
	whole.Handle = nil
	buf := make([]byte, 16<<10)
	text, err := TostrR(&buf[0], uint64(len(buf)), unsafe.Pointer(whole), FI_TYPE_INFO)
	if err != nil {
		return fmt.Sprintf("fi_info: (%v)", err)
	}
	if info.Handle != nil {
		text = strings.Replace(text, "handle: (nil)", fmt.Sprintf("handle: %p", info.Handle), 1)
	}
	return strings.TrimSpace(text)
}

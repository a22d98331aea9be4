package rail

import "github.com/weft-fabric/weft/sdk/internal/device"

// Mapper returns the link's way to map memory, or nil. It needs the peer's lock, unless the link is down.
func (l *Link) Mapper() device.Mapper {
	mapper, _ := l.route.(device.Mapper)
	return mapper
}

// CountCopied adds bytes that were copied through a mapping to those that have moved.
func (r *Rail) CountCopied(bytes int) { r.moved.Add(uint64(bytes)) }

// Writing reports whether the peer of a link that is closed is still inside a copy to this node's memory. It needs no lock.
func (l *Link) Writing() bool {
	mapper := l.Mapper()
	return mapper != nil && mapper.Writing()
}

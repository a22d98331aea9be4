package rail

import (
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/memory"
)

// slot is one of a device's contexts, and what it stands for. It is under the rail's lock.
type slot struct {
	context device.Context
	link    *Link // nil for a receive on the shared endpoint
	post    *Post // nil for a receive
	buffer  *memory.Buffer
	posted  bool
	dropped bool // its connection has been
	oldKey  bool // it was posted under a registration that is about to be closed
}

type slots struct{ all, free []*slot }

// take returns nil if limit are in use.
func (t *slots) take(limit int) (s *slot) {
	if last := len(t.free) - 1; last >= 0 {
		s, t.free = t.free[last], t.free[:last]
	} else if len(t.all) < limit {
		s = &slot{context: device.Context{Slot: uint32(len(t.all))}}
		t.all = append(t.all, s)
	}
	return s
}

func (t *slots) put(s *slot) {
	*s = slot{context: s.context.Next()}
	t.free = append(t.free, s)
}

// find returns nil for a post that is over.
func (t *slots) find(c device.Context) *slot {
	if int(c.Slot) < len(t.all) {
		if s := t.all[c.Slot]; s.context == c && s.posted {
			return s
		}
	}
	return nil
}

// flying returns those of the posts other than receives.
func (t *slots) flying() []*slot {
	return slices.DeleteFunc(slices.Clone(t.all), func(s *slot) bool { return s.post == nil })
}

package shm

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzSocket has a link in any stage of its opening take any message, with a file or without.
func FuzzSocket(f *testing.F) {
	introduction := append(make([]byte, 16), freshName()...)
	for _, first := range []byte{memoryMessage, helloMessage, welcomeMessage, refusalMessage} {
		f.Add(uint8(called), first, introduction, true)
		f.Add(uint8(calling), first, introduction, true)
	}
	f.Add(uint8(up), byte(fileMessage), seedRecord(noRecord, 1, lifeSize, 1)[headerSize:][:fileMessageSize-1], true)
	f.Fuzz(func(t *testing.T, stage uint8, first byte, body []byte, withFile bool) {
		a, b := newPair(t)
		l, file := a.links[0], -1
		if withFile {
			file = b.life.file
		}
		l.state = state(stage) % hungUp
		_ = l.receiveMessage(first, body, file)
		l.state = up
		require.Equal(t, Folder, filepath.Dir(l.path), "the path is one that this side may remove")
	})
}

package trial

import (
	"bytes"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// recording is a connection whose other side has said all that it will.
type recording struct {
	net.Conn
	said io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.said.Read(p) }

func FuzzNotes(f *testing.F) {
	f.Add([]byte(`{"protocol":"` + protocol + `","port":"1","plan":{"size":64}} {"protocol":"` + protocol + `","failure":"x"}`))
	f.Fuzz(func(t *testing.T, said []byte) {
		c := &control{conn: recording{said: bytes.NewReader(said)}, notes: make(chan note, maxLead)}
		require.ErrorContains(t, c.readNotes("the target"), "the target")
		close(c.notes)
		for n := range c.notes {
			require.Equal(t, protocol, n.Protocol)
			require.Empty(t, n.Failure)
		}
	})
}

func FuzzBytes(f *testing.F) {
	for _, text := range []string{"4096", "1.5MiB", "1GB", "9223372036854775807", "0.1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Bytes
		if size.Set(text) != nil {
			return
		}
		require.Positive(t, size)
		if size < 1<<53 { // the library counts in floating point
			require.NoError(t, again.Set(size.String()))
			require.Equal(t, size, again)
		}
	})
}

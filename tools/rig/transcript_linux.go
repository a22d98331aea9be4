package rig

import (
	"bytes"
	"sync"
)

// transcript collects a child's output, so that the child never blocks on a
// test that is not reading.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	grew chan struct{} // optional; holds a token after each write
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case t.grew <- struct{}{}:
	default:
	}
	return t.text.Write(p)
}

// nextLine takes the next whole line, without its newline.
func (t *transcript) nextLine() (string, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	end := bytes.IndexByte(t.text.Bytes(), '\n')
	if end < 0 {
		return "", false
	}
	return string(t.text.Next(end + 1)[:end]), true
}

func (t *transcript) unread() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

package sdktest_test

import (
	"testing"

	"github.com/weft-fabric/weft/sdk/sdktest"
)

func ExamplePair() {
	_ = func(t *testing.T) { // a test of the application's
		a, b := sdktest.Pair(t)
		if err := a.Peer.Send(t.Context(), 1, []byte("hello")); err != nil {
			t.Fatal(err)
		}
		m, err := b.Peer.Recv(t.Context(), 1, make([]byte, 16))
		if err != nil || string(m.Data) != "hello" {
			t.Errorf("received %q, error %v", m.Data, err)
		}
	}
}

//go:build cgo && linux

package fabnet_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHTTP(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); assert.NoError(t, err) {
			_, _ = w.Write(body)
		}
	})
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			onEachFabric(t, func(t *testing.T, e ends) {
				server := &httptest.Server{Listener: e.listener, Config: &http.Server{Handler: echo}, EnableHTTP2: protocol == "HTTP/2.0"}
				if server.EnableHTTP2 {
					server.StartTLS()
				} else {
					server.Start()
				}
				defer server.Close()
				client := server.Client()
				client.Transport.(*http.Transport).DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
					return e.dial(ctx, address)
				}
				var users sync.WaitGroup
				for user := range byte(3) {
					users.Go(func() {
						for _, size := range []int{0, 10, 100_000, 2 * bulk, 10} {
							sent := noise(user, size)
							response, err := client.Post(server.URL, "application/octet-stream", bytes.NewReader(sent))
							if !assert.NoError(t, err) {
								return
							}
							got, err := io.ReadAll(response.Body)
							assert.NoError(t, err)
							assert.NoError(t, response.Body.Close())
							assert.Equal(t, protocol, response.Proto)
							assert.True(t, bytes.Equal(sent, got), "%d bytes", size)
						}
					})
				}
				users.Wait()
				assert.Greater(t, e.server.Stats().Recv.Bytes+e.client.Stats().Write.Bytes, uint64(6*bulk), "the bytes crossed the fabric")
			})
		})
	}
}

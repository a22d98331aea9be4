// Http serves and fetches a page over the fabric. Only the listener and the
// dialer differ from any other use of net/http.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/fabnet"
)

func main() { demo.Main(run) }

func run(ctx context.Context, clientNode, serverNode *sdk.Node) error {
	listener, err := fabnet.Listen(serverNode, "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s came over the fabric\n", r.URL.Path)
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return fabnet.Dial(ctx, clientNode, address)
		},
	}}
	defer client.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+"/hello", nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

//go:build cgo && linux

package provider_test

import (
	"fmt"
	"log"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
)

func ExampleSelect() {
	selection, err := provider.Select(config.Config{Providers: []config.Provider{config.Other("absent"), config.TCP}, Bind: "127.0.0.1"})
	if err != nil {
		log.Fatal(err)
	}
	for _, rejection := range selection.Rejected {
		fmt.Println("passed over:", rejection.Provider) // rejection.Reason says why
	}
	first := selection.Choices[0]
	fmt.Println("using:", first.Provider, first.Endpoint, first.Devices[0].Addr)
	// Output:
	// passed over: other:absent
	// using: tcp msg 127.0.0.1
}

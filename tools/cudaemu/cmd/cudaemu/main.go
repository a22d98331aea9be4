// Command cudaemu builds the stand-in CUDA driver and prints its path:
//
//	WEFT_LIBCUDA=$(go run ./tools/cudaemu/cmd/cudaemu) weft bench --memory cuda
package main

import (
	"fmt"
	"os"

	"github.com/weft-fabric/weft/tools/cudaemu"
)

func main() {
	library, err := cudaemu.Library()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(library)
}

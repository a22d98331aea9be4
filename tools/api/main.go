// Api compares the exported API of config, sys/... and sdk/... with a recorded baseline,
// by the rules of golang.org/x/exp/apidiff. Run it from the checkout's root:
//
//	go run ./tools/api           fail if the API breaks the baseline
//	go run ./tools/api -record   make the present API the baseline
//
// Additions are only listed. Record them for a release, which must then keep them.
package main

import (
	"flag"
	"fmt"
	"os"
)

const weft = "github.com/weft-fabric/weft"

func main() {
	record := flag.Bool("record", false, "make the present API the baseline")
	flag.Parse()
	// Unlike a folder's pattern, an import path's reaches into the nested modules.
	m := module{root: ".", path: weft, baseline: "tools/api/baseline", patterns: []string{weft + "/config/...", weft + "/sys/...", weft + "/sdk/..."}}
	run := func() error {
		additions, err := m.check()
		if len(additions) > 0 {
			fmt.Println(report("api: these are new since the baseline", additions))
		}
		return err
	}
	if *record {
		run = m.record
	}
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

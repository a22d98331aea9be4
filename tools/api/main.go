// Api compares the exported API of config, sys/... and sdk/... with a recorded baseline,
// by the rules of golang.org/x/exp/apidiff. Run it from the module's root:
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

func main() {
	record := flag.Bool("record", false, "make the present API the baseline")
	flag.Parse()
	m := module{root: ".", baseline: "tools/api/baseline", patterns: []string{"./config/...", "./sys/...", "./sdk/..."}}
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

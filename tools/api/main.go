// Api compares the exported API of config and sdk/... with a recorded baseline,
// by the rules of golang.org/x/exp/apidiff. Run it from the module's root:
//
//	go run ./tools/api           fail if the API differs from the baseline
//	go run ./tools/api -record   make the present API the baseline
//
// An addition fails the check too, until it is recorded: otherwise nothing would
// notice its later removal. sys is left out, since it follows the C headers.
package main

import (
	"flag"
	"fmt"
	"os"
)

func main() {
	record := flag.Bool("record", false, "make the present API the baseline")
	flag.Parse()
	m := module{root: ".", baseline: "tools/api/baseline", patterns: []string{"./config/...", "./sdk/..."}}
	run := m.check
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

// Package compat holds only tests: that today's code and the released one work
// together. They build one program, testdata/peer, on each, and so need git and
// the repository's history.
package compat

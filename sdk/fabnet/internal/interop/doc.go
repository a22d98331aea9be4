// Package interop holds the tests of fabnet under gRPC and x/net's nettest. It is
// a module of its own, so that Weft's users need neither.
package interop

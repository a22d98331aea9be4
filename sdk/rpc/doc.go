// Package rpc makes calls between nodes: a method's name and bytes go in, and
// bytes or an error come back. [Serve] starts a server, and [Client.Call] calls it.
//
// A call's deadline and cancellation reach its handler. A server runs a bounded
// number of handlers, and calls beyond that wait at their client. A client dials
// when it needs to, and again after a loss, but never repeats a call that may have
// run unless that call is marked [Idempotent]. Bulk data moves by RMA: see [WithToken].
//
// The package uses only the exported API of [sdk]. Each connection is a peer of its
// own, hidden from [sdk.Node.Recv], so the node stays free for the application's
// messages. On that peer, the tags with the top bit set belong to this package.
package rpc

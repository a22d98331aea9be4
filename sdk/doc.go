// Package sdk moves bytes between processes over libfabric: messages, remote
// reads and writes (RMA), atomics and durable flushes, with the same behaviour
// on tcp, shm, verbs and EFA.
//
// [Open] makes a [Node]. Nodes become each other's [Peer] through [Node.Listen]
// and [Node.Dial], or through [Node.AddPeer]. Peers exchange tagged messages
// with [Peer.Send] and [Peer.Recv]. For RMA, the owner of a [Region] exposes a
// [Window] and hands out its [Token]; a peer turns that into a [Remote] with
// [Peer.Attach]. A [Queue] runs many operations at once.
//
// Every type is safe for concurrent use, a node drives its own progress, and no
// lock is held while application code runs.
//
// Every operation ends exactly once, no later than its context, and nil means
// that the bytes are right. Operations that overlap in time are not ordered,
// except messages of one sender and tag, and a flush after writes.
//
// # Who owns a buffer
//
// A plain []byte is never touched after its operation has ended, even by
// cancellation; to keep that promise, it is copied through the node's own
// buffers. A [Span] of a Region moves with no copy. Since the fabric cannot
// recall what was posted, a span whose operation failed may still be read or
// written for a while: [Region.Settle] and [Region.Close] wait for that, and so
// does any later operation that would store into the same bytes.
package sdk

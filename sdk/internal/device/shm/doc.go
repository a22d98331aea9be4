// Package shm is the device for the processes of one user on one host. It does not use libfabric.
//
// Two devices meet on a Unix socket, a file under /dev/shm. The socket passes sealed
// memory files, wakes a side that sleeps, and proves a peer's death. Packets go through
// one ring in each direction. No lock is shared between processes, so a peer that stops
// or dies at any instruction holds up nothing but its own link.
//
// A read or write takes the first way that is open to it: a copy to a mapping of the peer's
// memory; process_vm_readv or process_vm_writev; or the rings, whose other end does the copy.
// The first two go through a device.Gate.
//
// # Memory order
//
// Every word that both processes change is used through sync/atomic, whose operations are
// sequentially consistent on amd64 and on arm64 (LDAR, STLR and the acquire-release atomics).
// Plain accesses to shared bytes lie between two of those:
//
//   - A record's bytes, and the zero that ends the ring after it, are stored before its header,
//     and loaded after it.
//   - The reader has copied a record out before it stores its position, and the writer loads
//     that before it stores there again.
//   - A sleeper stores its wish and then loads the header or position; the other side stores
//     the header or position and then loads the wish. So one of them sees the other.
//   - A copy lies between the two additions to its gate's word. The second also keeps the copy's
//     loads from passing it, which a plain load of the word would not on arm64.
package shm

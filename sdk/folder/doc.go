// Package folder copies a folder to any number of hosts, resumably.
//
// [Open] lists a folder, with a SHA-256 for each block of each file. [Pull]
// fetches the blocks that its own folder lacks, from all the sources that have
// them, and checks each against that listing. Either side may have made the
// connection: [Source.Serve] waits for pullers, and [Source.Send] serves one peer.
//
// Each file appears whole and synced, or not at all. Until then its bytes are in
// a hidden draft beside it, where a later pull finds them. Nothing outside the
// folder is written, nor read unless [WithLinksFollowed] says so.
//
// Names, bytes, permission bits, empty folders and links that stay inside the
// folder are copied. Times, owners and set-id bits are not. A listing may have
// 1,048,576 entries, 128 MiB, and paths of 4,095 bytes. Besides it, each
// connection takes 2 MiB of registered memory on each side.
//
// The package takes over the peers that it is given, and closes them. If the
// application calls [sdk.Node.Recv], make them with [sdk.WithPrivateMessages].
package folder

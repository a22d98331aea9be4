// First-transfer reads one node's memory from another. Both are in one process
// here; between two, the address and the token travel as text.
//
//	go run ./examples/first-transfer
//	WEFT_PROVIDERS=shm go run ./examples/first-transfer
package main

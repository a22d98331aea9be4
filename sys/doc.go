// Package sys is libfabric's C API in Go, generated from its headers. It owns
// nothing and checks little: the rules of libfabric's manual apply as they do in C.
// Most programs want package sdk.
//
// The library is opened on first use (see [Load]), so a program needs no header
// and no -dev package, and one binary runs on libfabric 1.17 and later. Without
// cgo, or on another system than Linux, everything compiles and functions return
// an error that says what they need.
//
// # Names
//
// Constants keep their C names. Other names lose "fi_" and are in CamelCase:
// fi_mr_reg is [MrReg], struct fi_info is [Info], struct fid_ep is [FidEp]. A
// struct that shares a function's name ends in Args. The members of a union are
// methods that return pointers; the first member of an anonymous one is a field.
// A function that fails with a negative number returns an [Errno].
//
// # Memory
//
// What the provider keeps after a call returns (a context, a posted buffer,
// registered memory) must be outside Go's heap or pinned with a [runtime.Pinner].
// Memory that is used only during a call may be Go's, and may point to more of
// it. What [Freeinfo] will free must come from [Allocinfo], [CString] or [Calloc].
//
// # Releases
//
// Structs grow at the end. A member or a flag marked "Added in" exists only if
// [Library] reports an API at least that new; on an older one, the member lies
// outside the library's struct and the flag's bit may mean something else. Never
// copy a struct that the library allocated.
package sys

//go:generate go run ../gen

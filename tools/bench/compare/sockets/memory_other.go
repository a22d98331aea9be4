//go:build !linux

package sockets

func allocate(length int) ([]byte, error) { return make([]byte, length), nil }

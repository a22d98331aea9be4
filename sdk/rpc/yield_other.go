//go:build !linux

package rpc

func yieldCore() {}

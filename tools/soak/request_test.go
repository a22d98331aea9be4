//go:build linux

package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzRequest(f *testing.F) {
	n := newNoise(1)
	f.Add(request{Verb: verbEcho, Number: 1, Payload: excerpt{2, 3}, Other: excerpt{4, 5}}.appendTo(nil, n))
	f.Add(bytes.Repeat([]byte{0xff}, requestSize))
	f.Fuzz(func(t *testing.T, message []byte) {
		if r, err := parseRequest(message, n); err == nil {
			require.Equal(t, message, r.appendTo(nil, n))
			require.Len(t, n.at(r.Other), int(r.Other.Len))
		}
	})
}

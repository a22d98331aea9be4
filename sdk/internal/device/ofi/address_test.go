package ofi

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

func inet(port byte, ip ...byte) wire.Name {
	return append(append(wire.Name{2, 0, 0, port}, ip...), make([]byte, 8)...)
}

var (
	inet6   = append(append(wire.Name{10, 0, 0, 80}, make([]byte, 19)...), 1, 0, 0, 0, 0)
	efaName = wire.Name(bytes.Repeat([]byte{1}, efaNameSize))
)

func TestCheckNameAdmitsOnlyTheProvidersOwnForm(t *testing.T) {
	providers := []config.Provider{config.TCP, config.Verbs, config.EFA, config.EFADirect}
	for what, test := range map[string]struct {
		name wire.Name
		good []config.Provider
	}{
		"IPv4":       {inet(80, 127, 0, 0, 1), providers[:2]},
		"IPv6":       {inet6, providers[:2]},
		"EFA":        {efaName, providers[2:]},
		"empty":      {},
		"a wildcard": {name: inet(80, 0, 0, 0, 0)},
		"multicast":  {name: inet(80, 224, 0, 0, 1)},
		"no port":    {name: inet(0, 127, 0, 0, 1)},
		"short IPv6": {name: inet6[:16]},
		"short EFA":  {name: efaName[:efaIdentity]},
		"no GID":     {name: make(wire.Name, efaNameSize)},
	} {
		var good []config.Provider
		for _, provider := range providers {
			if CheckName(provider, test.name) == nil {
				good = append(good, provider)
			}
		}
		assert.Equal(t, test.good, good, what)
	}
}

func TestDescribeName(t *testing.T) {
	assert.Equal(t, "127.0.0.1:80", DescribeName(config.TCP, inet(80, 127, 0, 0, 1)))
	assert.Equal(t, "[::1]:80", DescribeName(config.Verbs, inet6))
	assert.Equal(t, "0101", DescribeName(config.EFA, efaName[:2]))
}

func FuzzCheckName(f *testing.F) {
	for _, name := range []wire.Name{inet(80, 127, 0, 0, 1), inet6, efaName} {
		f.Add([]byte(name))
	}
	f.Fuzz(func(t *testing.T, name []byte) {
		for _, provider := range []config.Provider{config.TCP, config.EFADirect, config.Other("cxi")} {
			if CheckName(provider, name) == nil {
				assert.LessOrEqual(t, len(name), wire.MaxName)
				assert.NotEmpty(t, (&Device{provider: provider}).identity(name))
			}
		}
	})
}

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/efaemu"
)

func TestFlagsBecomeOptions(t *testing.T) {
	in := parse(strings.Fields("-devices 4 -rx-cq-data -max-rma-size 0x1000 -write-lag 0 -unopenable 1 -unopenable 3 -- prog -x"))
	want := efaemu.Options{Devices: 4, NeedsRxCQData: true, MaxRMASize: 4096, WriteLag: efaemu.None, Unopenable: []int{1, 3}}
	assert.Equal(t, invocation{options: want, command: []string{"prog", "-x"}}, in)
}

func TestCommandSeesTheDevicesAndItsStatusIsKept(t *testing.T) {
	efaemu.Start(t, efaemu.Options{}) // for its check that the emulation is available
	for script, want := range map[string]int{
		`exit $(ls "$SYSFS_PATH/class/infiniband" | wc -l)`: 3,
		`kill -TERM $$`: 128 + 15,
	} {
		status, err := parse([]string{"-devices=3", "sh", "-c", script}).run()
		require.NoError(t, err)
		assert.Equal(t, want, status, script)
	}
}

func TestFlagsAmendAProfileWhereverItStands(t *testing.T) {
	want := efaemu.P4d.Options()
	want.Seed, want.Denied, want.Devices = 7, []int{1}, 2
	assert.Equal(t, want, parse([]string{"-seed", "7", "-denied", "1", "-profile", "p4d", "-devices", "2", "true"}).options)
}

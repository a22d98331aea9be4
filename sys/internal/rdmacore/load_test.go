//go:build cgo && linux

package rdmacore_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/internal/dl"
	"github.com/weft-fabric/weft/sys/internal/fixture"
	"github.com/weft-fabric/weft/sys/rdmacm"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"load": reportLoad, "call": reportCalls})
	m.Run()
}

// loadAsAnotherLibraryWould opens the files that the test named, as DPDK or UCX might have.
func loadAsAnotherLibraryWould(p *rig.Parent) error {
	for _, file := range p.Args {
		if _, err := dl.Open(file); err != nil {
			return err
		}
	}
	return nil
}

func reportLoad(p *rig.Parent) error {
	if err := loadAsAnotherLibraryWould(p); err != nil {
		return err
	}
	for _, load := range []func() (string, error){verbs.Load, rdmacm.Load, efadv.Load} {
		path, err := load()
		if err != nil {
			return err
		}
		p.Send("folder %s", filepath.Dir(path))
	}
	p.Send("libfabric %v", sys.Load())
	copies, err := fixture.Mapped("libibverbs.so")
	p.Send("copies %d", len(copies))
	return err
}

func expectAllFrom(t *testing.T, child *rig.Child, folder string) (libfabric string) {
	t.Helper()
	for range 3 {
		assert.Equal(t, folder, child.Expect("folder"))
	}
	libfabric = child.Expect("libfabric")
	assert.Equal(t, "1", child.Expect("copies"))
	return libfabric
}

func loaded(t *testing.T) string {
	t.Helper()
	path, err := verbs.Load()
	if errors.Is(err, sys.ErrNoLibrary) {
		rig.Missing(t, err.Error())
	}
	require.NoError(t, err)
	return path
}

func TestProcessThatStartsWithVerbsCanStillLoadLibfabric(t *testing.T) {
	libfabric := rig.Libfabric26(t)
	child := rig.Start(t, "load", rig.Env("WEFT_LIBFABRIC="+libfabric))
	assert.Equal(t, "<nil>", expectAllFrom(t, child, filepath.Dir(libfabric)))
}

func TestProcessSharesALibibverbsThatItAlreadyHas(t *testing.T) {
	folder := filepath.Dir(rig.Libfabric26(t))
	child := rig.Start(t, "load", rig.Args(filepath.Join(folder, "libibverbs.so.1")))
	assert.Equal(t, "<nil>", expectAllFrom(t, child, folder))
}

func TestProcessNeedsNoLibfabricForVerbs(t *testing.T) {
	loaded(t)
	child := rig.Start(t, "load", rig.Env("WEFT_LIBFABRIC="+os.DevNull))
	for range 3 {
		assert.DirExists(t, child.Expect("folder"))
	}
	assert.Contains(t, child.Expect("libfabric"), "cannot load")
}

func reportCalls(p *rig.Parent) error {
	if err := loadAsAnotherLibraryWould(p); err != nil {
		return err
	}
	_, listErr := verbs.GetDeviceList(nil)
	buffer := unsafe.Pointer(new(int))
	_, plainErr := verbs.RegMr(nil, buffer, 8, verbs.IBV_ACCESS_LOCAL_WRITE)
	_, optionalErr := verbs.RegMr(nil, buffer, 8, verbs.IBV_ACCESS_RELAXED_ORDERING)
	_, missingErr := verbs.AllocDmah(nil, nil)
	for _, err := range []error{listErr, verbs.ForkInit(), plainErr, optionalErr, missingErr, sys.Load()} {
		p.Send("%v", err)
	}
	return nil
}

func TestProcessBindsEachFunctionAtItsOwnVersion(t *testing.T) {
	script := fixture.VersionScript(t, "IBVERBS_1.1 { ibv_get_device_list; };\nIBVERBS_9.0 {} IBVERBS_1.1;")
	file := fixture.Library(t, "testdata/verbs.c", "-Wl,-soname,libibverbs.so.1", script)
	child := rig.Start(t, "call", rig.Args(file), rig.Env("WEFT_LIBFABRIC="+rig.Libfabric26(t)))

	assert.Equal(t, "no such device", child.Line())
	assert.Equal(t, "<nil>", child.Line(), "the version that the binding knows, not the library's default")
	assert.Equal(t, "argument list too long", child.Line(), "RegMr calls ibv_reg_mr")
	assert.Equal(t, "invalid cross-device link", child.Line(), "with an optional flag, RegMr calls ibv_reg_mr_iova2")
	assert.Regexp(t, `^ibv_alloc_dmah needs rdma-core \d+ or later \(IBVERBS_1.15\); .*libverbs.so does not have it$`, child.Line())
	assert.Regexp(t, `cannot load .*libverbs.so: version .IBVERBS_.* not found`, child.Line(), "libfabric on a libibverbs that is too old")
}

func TestTheRealLibrariesAnswerWithoutADevice(t *testing.T) {
	loaded(t)
	status, err := verbs.WcStatusStr(verbs.IBV_WC_REM_ACCESS_ERR)
	require.NoError(t, err)
	assert.Equal(t, "remote access error", status)

	mbps, err := verbs.RateToMbps(verbs.IBV_RATE_40_GBPS)
	require.NoError(t, err)
	assert.EqualValues(t, 40000, mbps)

	event, err := rdmacm.EventStr(rdmacm.RDMA_CM_EVENT_ESTABLISHED)
	require.NoError(t, err)
	assert.Equal(t, rdmacm.RDMA_CM_EVENT_ESTABLISHED.String(), event)
}

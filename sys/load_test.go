//go:build cgo && linux

package sys_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/dl"
	"github.com/weft-fabric/weft/sys/internal/fixture"
	"github.com/weft-fabric/weft/tools/rig"
)

func reportLoad(p *rig.Parent) error {
	info, err := sys.Library()
	if err != nil {
		var list *sys.Info
		_, allocErr := sys.Allocinfo()
		same := errors.Is(sys.Load(), err) && errors.Is(allocErr, err) && errors.Is(sys.Getinfo(sys.APIVersion(), "", "", 0, nil, &list), err)
		p.Send("failed %t %t %v", errors.Is(err, sys.ErrNoLibrary), same, err)
		return nil
	}
	p.Send("loaded %v %v %s shared=%t", info.Version, info.API, info.SymbolVersion, info.Shared)
	p.Send("path %s", info.Path)
	rdmaCore, err := fixture.Mapped("libibverbs")
	p.Send("libibverbs %d", len(rdmaCore))
	return err
}

func TestProcessAsksForTheOlderAPIAtTheNewestSharedSymbolVersion(t *testing.T) {
	if sys.FI_VERSION(sys.FI_MAJOR_VERSION, sys.FI_MINOR_VERSION) != sys.FI_VERSION(2, 1) {
		t.Skip("the expected values are those of bindings generated from 2.1")
	}
	for want, option := range map[string]func(*testing.T) rig.Option{
		"1.17 1.17 FABRIC_1.3": func(t *testing.T) rig.Option { return standIn(t, 1, 17, "FABRIC_1.3") },
		"1.22 1.22 FABRIC_1.7": func(t *testing.T) rig.Option { return standIn(t, 1, 22, "FABRIC_1.7") },
		"3.0 2.1 FABRIC_1.8":   func(t *testing.T) rig.Option { return standIn(t, 3, 0, "FABRIC_1.8") },
		"2.6 2.1 FABRIC_1.8":   func(t *testing.T) rig.Option { return loading(rig.Libfabric26(t)) },
	} {
		t.Run(want, func(t *testing.T) {
			assert.Equal(t, want+" shared=false", rig.Start(t, "load", option(t)).Expect("loaded"))
		})
	}
}

func TestProcessExplainsALibraryThatItCannotUse(t *testing.T) {
	garbage := filepath.Join(t.TempDir(), "garbage.so")
	require.NoError(t, os.WriteFile(garbage, make([]byte, 4096), 0o644))
	for want, option := range map[string]rig.Option{
		"absent.so: cannot open shared object file":   loading(filepath.Join(t.TempDir(), "absent.so")),
		"invalid ELF header":                          loading(garbage),
		"it is not libfabric":                         loading(fixture.Library(t, "testdata/fabric.c")),
		"it is libfabric 1.11; install 1.17 or later": standIn(t, 1, 11, "FABRIC_1.3"),
		"none of the symbol versions":                 standIn(t, 9, 0, "FABRIC_9.0"),
	} {
		t.Run(want, func(t *testing.T) {
			report := rig.Start(t, "load", option).Expect("failed")
			assert.True(t, strings.HasPrefix(report, "true true "), "every function gives the one ErrNoLibrary: %s", report)
			assert.Contains(t, report, want)
		})
	}
}

func TestProcessSharesALibfabricThatItAlreadyHas(t *testing.T) {
	if fixture.Instrumented {
		t.Skip("a sanitizer's runtime must be the first library loaded")
	}
	file := rig.Libfabric26(t)
	child := rig.Start(t, "load", loading(""), rig.Env("LD_PRELOAD="+file))
	assert.Contains(t, child.Expect("loaded"), "shared=true")
	assert.Equal(t, file, child.Expect("path"))
}

func TestProcessLoadsNoRDMACoreOfItsOwnAccord(t *testing.T) {
	child := rig.Start(t, "load", standIn(t, 2, 1, "FABRIC_1.3"))
	child.Expect("loaded")
	child.Expect("path")
	assert.Equal(t, "0", child.Expect("libibverbs"))
}

func TestBinaryLinksNoFabricLibrary(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	file, err := elf.Open(self)
	require.NoError(t, err)
	defer file.Close()
	needed, err := file.ImportedLibraries()
	require.NoError(t, err)
	assert.Contains(t, needed, "libc.so.6")
	assert.NotRegexp(t, "fabric|verbs|rdma|efa", strings.Join(needed, " "))
}

func TestSearchTriesTheLoaderThenTheEFAInstallersFolders(t *testing.T) {
	_, err := dl.Search("libweft-absent.so.1")
	require.ErrorIs(t, err, sys.ErrNoLibrary)
	assert.Regexp(t, `: libweft-absent.so.1: cannot open.*; /opt/amazon/efa/lib64/libweft-absent.*; /opt/amazon/efa/lib/libweft-absent`, err.Error())
}

// reportHints shows whether a member that 1.20 added survives the library's copy.
func reportHints(p *rig.Parent) error {
	hints, err := sys.Allocinfo()
	if err != nil {
		return err
	}
	defer sys.Freeinfo(hints)
	// By its offset, so that the test also builds on bindings from older headers.
	member := func(info *sys.Info) *uint64 { return (*uint64)(unsafe.Add(unsafe.Pointer(info.DomainAttr), 192)) }
	*member(hints) = 77
	duplicate, err := sys.Dupinfo(hints)
	if err != nil {
		return err
	}
	defer sys.Freeinfo(duplicate)
	p.Send("max_ep_auth_key %d", *member(duplicate))
	return nil
}

func TestProcessKeepsTheNewerMembersOfHints(t *testing.T) {
	if unsafe.Sizeof(sys.DomainAttr{}) <= 192 {
		t.Skip("these bindings are older than max_ep_auth_key")
	}
	assert.Equal(t, "77", rig.Start(t, "hints", loading(rig.Libfabric26(t))).Expect("max_ep_auth_key"))
}

func TestAFunctionThatTheLibraryLacksNamesTheReleaseItNeeds(t *testing.T) {
	e := tcpEndpoint(t)
	var fabric *sys.FidFabric
	err := sys.Fabric2(e.info, &fabric, 0, nil)
	if info := library(t); info.Version.AtLeast(2, 0) {
		require.NoError(t, err)
		require.NoError(t, sys.Close(&fabric.Fid))
		return
	}
	assert.EqualError(t, err, fmt.Sprintf("fi_fabric2 needs libfabric 2.0 or later (FABRIC_1.8); %s does not have it", library(t).Path))
	assert.ErrorAs(t, err, new(*sys.MissingError))
	for _, target := range []error{errors.ErrUnsupported, syscall.ENOSYS, sys.FI_ENOSYS} {
		assert.ErrorIs(t, err, target)
	}
	assert.NotErrorIs(t, err, sys.FI_EOPNOTSUPP)
}

func TestAFlagsMeaningFollowsTheLibrarysRelease(t *testing.T) {
	info := library(t)
	caps := uint64(sys.FI_EXACT_DIRECTED_RECV)
	text, err := sys.TostrR(&make([]byte, 256)[0], 256, unsafe.Pointer(&caps), sys.FI_TYPE_CAPS)
	require.NoError(t, err)
	assert.Equal(t, !info.Version.AtLeast(1, 21), text == "FI_VARIABLE_MSG", "bit 48 is %q on %v", text, info.Version)
}

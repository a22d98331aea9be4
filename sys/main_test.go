//go:build cgo && linux

package sys_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/internal/fixture"
	"github.com/weft-fabric/weft/tools/rig"
)

// A process loads libfabric once, so the tests of loading run in children. Their
// names start with TestProcess, by which a run under qemu-user leaves them out.
func TestMain(m *testing.M) {
	rig.Play(rig.Roles{
		"load": reportLoad, "hints": reportHints, "cache": reportCache, "log": reportLog,
		"signals": surviveSignals, "shm": openShm, "overlap": overlapGuards,
	})
	m.Run()
}

func library(t testing.TB) sys.LibraryInfo {
	t.Helper()
	info, err := sys.Library()
	if errors.Is(err, sys.ErrNoLibrary) && os.Getenv("WEFT_LIBFABRIC") == "" {
		rig.Missing(t, err.Error())
	}
	require.NoError(t, err)
	return info
}

// standIn builds testdata/fabric.c as the given release, with fi_getinfo and
// its kin at symbolVersion, and returns the option that makes a child load it.
func standIn(t *testing.T, major, minor int, symbolVersion string) rig.Option {
	script := fixture.VersionScript(t, "FABRIC_1.0 { fi_version; };\n"+symbolVersion+" { fi_getinfo; fi_dupinfo; fi_freeinfo; };")
	return loading(fixture.Library(t, "testdata/fabric.c", fmt.Sprintf("-DVERSION=%d", major<<16|minor), script))
}

func loading(file string) rig.Option { return rig.Env("WEFT_LIBFABRIC=" + file) }

// endpoint holds an enabled FI_EP_RDM endpoint. Its handles sit beside Go
// pointers, where cgo's own check would refuse to let C fill them in.
type endpoint struct {
	opened []*sys.Fid
	info   *sys.Info
	fabric *sys.FidFabric
	domain *sys.FidDomain
	av     *sys.FidAv
	cq     *sys.FidCq
	ep     *sys.FidEp
}

func openEndpoint(provider string) (*endpoint, error) {
	hints, err := sys.Allocinfo()
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(hints)
	hints.Caps, hints.Mode = sys.FI_MSG|sys.FI_RMA, sys.FI_CONTEXT2
	hints.EpAttr.Type = sys.FI_EP_RDM
	hints.FabricAttr.ProvName = sys.CString(provider)
	node, flags := "127.0.0.1", uint64(sys.FI_SOURCE)
	if provider == "shm" {
		node, flags = "", 0
	}
	e := &endpoint{opened: make([]*sys.Fid, 0, 8)}
	for _, step := range []func() error{
		func() error { return sys.Getinfo(sys.APIVersion(), node, "", flags, hints, &e.info) },
		func() error { return sys.Fabric(e.info.FabricAttr, &e.fabric, nil) },
		func() error { return sys.Domain(e.fabric, e.info, &e.domain, nil) },
		func() error { return sys.AvOpen(e.domain, &sys.AvAttr{Type: sys.FI_AV_TABLE}, &e.av, nil) },
		func() error { return sys.CqOpen(e.domain, &sys.CqAttr{Format: sys.FI_CQ_FORMAT_MSG}, &e.cq, nil) },
		func() error { return sys.Endpoint(e.domain, e.info, &e.ep, nil) },
		func() error { return sys.EpBind(e.ep, &e.av.Fid, 0) },
		func() error { return sys.EpBind(e.ep, &e.cq.Fid, sys.FI_SEND|sys.FI_RECV) },
		func() error { return sys.Enable(e.ep) },
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	e.opened = append(e.opened, &e.ep.Fid, &e.cq.Fid, &e.av.Fid, &e.domain.Fid, &e.fabric.Fid)
	return e, nil
}

func (e *endpoint) close() (err error) {
	for _, fid := range e.opened {
		err = errors.Join(err, sys.Close(fid))
	}
	sys.Freeinfo(e.info)
	return err
}

func tcpEndpoint(t testing.TB) *endpoint {
	t.Helper()
	library(t)
	e, err := openEndpoint("tcp")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.close()) })
	return e
}

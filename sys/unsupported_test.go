//go:build !cgo || !linux

package sys_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/rdmacm"
	"github.com/weft-fabric/weft/sys/verbs"
)

func second[T any](_ T, err error) error { return err }

func TestABuildThatCannotLoadLibrariesSaysWhatItNeeds(t *testing.T) {
	for name, err := range map[string]error{
		"Load":           sys.Load(),
		"Allocinfo":      second(sys.Allocinfo()),
		"Getinfo":        sys.Getinfo(sys.APIVersion(), "", "", 0, nil, nil),
		"Send":           sys.Send(nil, nil, 0, 0, 0, nil),
		"CqRead":         second(sys.CqRead(nil, nil, 0)),
		"DisableMRCache": sys.DisableMRCache(),
		"CaptureLog":     sys.CaptureLog(sys.FI_LOG_WARN),
		"WaitLog":        sys.WaitLog(t.Context()),
		"verbs":          second(verbs.GetDeviceList(nil)),
		"verbs inline":   second(verbs.PostSend(nil, nil)),
		"rdmacm":         second(rdmacm.CreateEventChannel()),
		"efadv":          efadv.QueryDevice(nil, nil, 0),
	} {
		assert.ErrorIs(t, err, sys.ErrUnsupported, name)
		assert.ErrorIs(t, err, errors.ErrUnsupported, name)
		assert.ErrorContains(t, err, "need Linux on amd64 or arm64, built with CGO_ENABLED=1", name)
	}
}

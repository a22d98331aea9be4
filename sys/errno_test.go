package sys_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sys"
)

func TestErrnosMatchThemselvesAndTheSystemsOnly(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("libfabric's codes are Linux's")
	}
	wrapped := fmt.Errorf("post: %w", sys.ErrnoOf(-11))
	assert.ErrorIs(t, wrapped, sys.FI_EAGAIN)
	assert.ErrorIs(t, wrapped, syscall.EAGAIN)
	assert.NotErrorIs(t, wrapped, syscall.EINVAL)
	assert.ErrorIs(t, sys.FI_EACCES, os.ErrPermission)
	assert.ErrorIs(t, sys.FI_ENOSYS, errors.ErrUnsupported)
	assert.NotErrorIs(t, sys.FI_ETRUNC, syscall.Errno(sys.FI_ETRUNC))
	assert.NotErrorIs(t, sys.FI_ENOKEY, syscall.Errno(126), "Linux has another ENOKEY")

	assert.EqualError(t, sys.FI_EAGAIN, "resource temporarily unavailable (FI_EAGAIN)")
	assert.EqualError(t, sys.Errno(32), "broken pipe")
}

func TestEachOfLibfabricsOwnErrnosHasWordsWithoutTheLibrary(t *testing.T) {
	assert.EqualError(t, sys.FI_ETRUNC, "truncated (FI_ETRUNC)")
	assert.EqualError(t, sys.Errno(9999), "libfabric error 9999")
	for code := sys.FI_EOTHER; code <= sys.FI_ENOMR; code++ {
		assert.NotContains(t, code.Error(), "libfabric error")
	}
}

func TestErrnoOfTakesEitherSignAndAllocatesNothing(t *testing.T) {
	assert.NoError(t, sys.ErrnoOf(0))
	assert.Equal(t, sys.Errno(100000), sys.ErrnoOf(-100000))
	assert.NotPanics(t, func() { _ = sys.ErrnoOf(math.MinInt) })
	code := -int(sys.FI_EAVAIL)
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() { err = sys.ErrnoOf(code); code = -code }))
	assert.Equal(t, sys.FI_EAVAIL, err)
}

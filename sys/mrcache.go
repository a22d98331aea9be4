package sys

import (
	"errors"
	"os"
	"sync"
)

const mrCacheVariable = "FI_MR_CACHE_MAX_COUNT"

// ErrMRCacheOn reports that libfabric initialised before [DisableMRCache] was called.
var ErrMRCacheOn = errors.New("libfabric has already initialised with its registration cache on; " +
	"start the process with " + mrCacheVariable + "=0, or call sys.DisableMRCache before anything uses libfabric")

// mrCacheOffAtStart is read before any Go code can have used libfabric.
var mrCacheOffAtStart = os.Getenv(mrCacheVariable) == "0"

// DisableMRCache loads libfabric and turns off its registration cache, which on
// verbs widens access rights, keeps a key alive after fi_close, and does not see
// Go's munmap. It overrides FI_MR_CACHE_MAX_COUNT, which child processes inherit.
//
// libfabric reads that once, at the first fi_getinfo, fi_fabric or fi_getparams
// by anyone in the process. If that has happened, and the process did not start with
// the cache off, the result is [ErrMRCacheOn]. Every call gives the first one's result.
func DisableMRCache() error { return disableMRCache() }

var disableMRCache = sync.OnceValue(func() error {
	if err := Load(); err != nil {
		return err
	}
	off := mrCacheOffAtStart && os.Getenv(mrCacheVariable) == "0"
	// Setting comes before asking, so that another thread cannot initialise between the two.
	if err := os.Setenv(mrCacheVariable, "0"); err != nil {
		return err
	}
	// The parameter is defined as the library initialises, and asking for it does not cause that.
	var count uint64
	if off || errors.Is(ParamGetSizeT(nil, "mr_cache_max_count", &count), FI_ENOENT) {
		return nil
	}
	return ErrMRCacheOn
})

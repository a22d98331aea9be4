package parse

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// rdmaCoreClues are where rdma-core's release shows near an include folder, for its
// headers do not say: in an installation, a build tree, or what headers.sh unpacked.
var rdmaCoreClues = []struct {
	files string
	text  *regexp.Regexp
}{
	{"VERSION", regexp.MustCompile(`^(\d\d+\.\d+)`)},
	{"lib*/pkgconfig/libibverbs.pc", pkgConfigVersion},
	{"lib/*/pkgconfig/libibverbs.pc", pkgConfigVersion},
	{"CMakeLists.txt", cmakeVersion},
	{"../CMakeLists.txt", cmakeVersion},
}

var (
	pkgConfigVersion = regexp.MustCompile(`(?m)^Version: \d+\.\d+\.(\d+\.\d+)`)
	cmakeVersion     = regexp.MustCompile(`set\(PACKAGE_VERSION "(\d\d+\.\d+)"`)
)

// Release returns the release that the headers in folder belong to, or zero if nothing shows it.
func (h *Headers) Release(lib *table.Library, folder string) model.Release {
	if lib == table.Libfabric {
		values := map[string]string{}
		for _, d := range h.Decls {
			values[d.Name] = d.Value
		}
		release, _ := model.ParseRelease(values["FI_MAJOR_VERSION"] + "." + values["FI_MINOR_VERSION"])
		return release
	}
	for _, clue := range rdmaCoreClues {
		files, _ := filepath.Glob(filepath.Join(folder, "..", clue.files))
		for _, file := range files {
			text, _ := os.ReadFile(file) // an unreadable clue is no clue
			if m := clue.text.FindSubmatch(text); m != nil {
				release, _ := model.ParseRelease(string(m[1]))
				return model.NewRelease(release.Major(), 0) // 44.1 only mends 44.0
			}
		}
	}
	return 0
}

//go:build linux && !race

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/gen/internal/table"
	"github.com/weft-fabric/weft/tools/rig"
)

const fabricH = "include/rdma/fabric.h"

func TestThePinnedHeadersGiveTheCommittedFilesFromNothingButTheManifests(t *testing.T) {
	c := newCheckout(t)
	for _, pattern := range []string{"sys/z*.go", "sys/*/z*.go", "sys/*/*/z*.go"} {
		files, _ := filepath.Glob(filepath.Join(c.root, pattern))
		for _, file := range files {
			require.NoError(t, os.Remove(file))
		}
	}
	report := c.generate(pinnedFolders(t)...)
	assert.Empty(t, c.differences())
	assert.Equal(t, len(table.Libraries), strings.Count(report, "0 added, 0 removed, 0 changed"), report)
	assert.NotContains(t, report, "warning")
}

func TestALaterReleaseNeedsNoEditToTheGenerator(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("libfabric-2.1")
	c.edit(fabricH, "#define FI_MINOR_VERSION 1", "#define FI_MINOR_VERSION 40")
	c.edit(fabricH, "#define FI_FENCE\t\t(1ULL << 21)", "")
	c.edit(fabricH, "#define FI_PEEK\t\t\t(1ULL << 19)", "#define FI_PEEK (1ULL << 63)")
	c.edit(fabricH, "struct fid_nic\t\t*nic;", "struct fid_nic *nic; uint16_t colour;")
	c.edit("include/rdma/fi_eq.h", "(*signal)", "(*reserved)")
	c.edit("include/rdma/fi_eq.h", "static inline int fi_cq_signal(struct fid_cq *cq)\n{\n\treturn cq->ops->signal(cq);\n}", "")
	c.write("include/rdma/fi_loom.h", `
		#define FI_LOOM_WIDTH 12
		struct fid_loom;
		struct fi_ops_loom { size_t size; int (*weave)(struct fid_loom *loom, int16_t rows, const char *pattern); };
		struct fid_loom { struct fid fid; struct fi_ops_loom *ops; };
		int fi_loom_open(struct fid_loom **loom);
		static inline int fi_weave(struct fid_loom *loom, int16_t rows, const char *pattern) { return loom->ops->weave(loom, rows, pattern); }`)

	report, _, _ := strings.Cut(c.generate(folder), "sys/verbs:")
	assert.Equal(t, `sys: libfabric 2.1 -> 2.40: 7 added, 3 removed, 2 changed
  added   FI_LOOM_WIDTH
  added   fi_loom_open
  added   fi_weave
  added   struct fi_info.colour
  added   struct fi_ops_cq.reserved
  added   struct fi_ops_loom
  added   struct fid_loom
  changed FI_MINOR_VERSION: value 40, was 1
  changed FI_PEEK: value 0x8000000000000000, was 0x80000
  removed FI_FENCE: kept, as deprecated
  removed fi_cq_signal: kept, as deprecated
  removed struct fi_ops_cq.signal
warning: the table of symbol versions does not know libfabric 2.40: keeping API 2.6 and FABRIC_1.9
warning: the table of symbol versions does not know fi_loom_open: binding the library's default version
`, report)
	assert.Contains(t, c.read("sys/zsymbols.go"), "generatedAPI Release = 2<<16 | 6")
	comments := docs(c, table.Libfabric)
	assert.Equal(t, "Deprecated: libfabric 2.40 dropped it.", comments["FI_FENCE"])
	assert.Contains(t, comments["CqSignal"], "Deprecated: libfabric 2.40 dropped it.")
	assert.Equal(t, "Weave calls fi_weave; see fabric(7). Added in libfabric 2.40. "+
		"int fi_weave(struct fid_loom *loom, int16_t rows, const char *pattern)", comments["Weave"])
	assert.Contains(t, c.read("sys/zbodies.go"), "// libfabric 2.40 lacks OpsCq.Signal Func.")

	assert.Equal(t, "12 2097152 0\n", c.goRun(`package main
		import ("fmt"; "github.com/weft-fabric/weft/sys")
		var _ func(*sys.FidLoom, int16, string) error = sys.Weave
		var _ func(*sys.FidCq) error = sys.CqSignal
		func main() { fmt.Println(sys.FI_LOOM_WIDTH, sys.FI_FENCE, sys.Info{}.Colour) }`))
	assert.Contains(t, c.generate(folder), "2.40 -> 2.40: 0 added, 0 removed, 0 changed")
}

func TestWhatCannotBeTranslatedStopsWithFileLineAndNameAndChangesNothing(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("libfabric-2.1")
	for source, want := range map[string]string{
		"static inline int fi_x(int n) {\nwhile (n) n--; return n; }":      "3: fi_x: cannot translate a loop",
		"static inline void fi_x(void) {\n__asm__(\"nop\"); }":             "3: fi_x: cannot translate the statement",
		"static inline int fi_x(char *s) {\nreturn strlen(s); }":           "3: fi_x: cannot translate a call of strlen",
		"static inline void fi_x(struct fid *f) {\nmemset(f, 0, 4); }":     "3: fi_x: cannot translate a call of memset",
		"struct fi_x {\nint flag : 1; };":                                  "3: struct fi_x: cannot translate the bit-field flag",
		"struct fi_x {\nlong double sum; };":                               "3: struct fi_x: cannot translate sum: the type long double",
		"struct fi_x { char a; int b; } __attribute__((packed));":          "2: struct fi_x: cannot translate the packed member b",
		"struct fi_x { int a; } __attribute__((aligned(64)));":             "2: struct fi_x: cannot translate an alignment of 64 bytes",
		"int fi_x(const char *format, ...);":                               "2: fi_x: cannot translate a variadic function",
		"int fi_x(struct fi_ioc by_value);":                                "2: fi_x: cannot translate a call that passes",
		"extern int fi_x;":                                                 "2: fi_x: cannot translate a variable",
		"#define FI_X(a) ((a) + 1)":                                        "2: FI_X: cannot translate a function-like macro",
		"#define FI_X fi_version()":                                        "2: FI_X: cannot translate a macro that is not a constant",
		"#ifdef __aarch64__\n#define FI_X 1\n#endif\n#define FI_Y 1":       "2: __aarch64__: cannot translate a header that depends on the architecture",
		"int fi_load(void);":                                               "2: fi_load: cannot translate the name: Load is taken by a hand-written declaration",
		"struct fi_x { int a_b; int aB; };":                                "2: struct fi_x.aB: cannot translate the name: AB is taken",
		"static inline int fi_x(void) { return fi_undeclared + 1; }":       "2:",
		"#include <rdma/absent.h>":                                         "2:",
		"static inline int fi_x(int a) {\nint b = (a = 2) + 1; return b;}": "3: fi_x: cannot translate the expression",
	} {
		c.write("include/rdma/fi_x.h", "#include <string.h>\n"+source+"\n")
		_, err := c.tryGenerate(folder)
		assert.ErrorContains(t, err, filepath.Join(folder, "rdma/fi_x.h:")+want, source)
	}
	assert.Empty(t, c.differences())
}

func TestTranslatedFunctionsComputeWhatCDoes(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("libfabric-2.1")
	sample := read(t, "testdata/fi_sample.h")
	c.write("include/rdma/fi_sample.h", sample)
	c.generate(folder)

	const inputs = "{0, 1, 7, 127, 128, 255, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, 0x100000001, 0xffffffffffffffff}"
	var inC, inGo strings.Builder
	for i := range strings.Count(sample, "uint64_t fi_sample") {
		fmt.Fprintf(&inC, `printf("%d %%lu %%lu %%lu\n", in[a], in[b], fi_sample%[1]d(in[a], in[b]));`, i)
		fmt.Fprintf(&inGo, "fmt.Println(%d, a, b, sys.Sample%[1]d(a, b))\n", i)
	}
	c.write("sample.c", "#include <stdio.h>\n#include <rdma/fi_sample.h>\nuint64_t in[] = "+inputs+";\n"+
		"int main(void) { for (int a = 0; a < 12; a++) for (int b = 0; b < 12; b++) {"+inC.String()+"} }\n")
	c.run("gcc", "-fwrapv", "-I", folder, "-o", "sample", "sample.c")
	want := c.run("./sample")
	require.NotEmpty(t, want)
	assert.Equal(t, want, c.goRun(`package main
		import ("fmt"; "github.com/weft-fabric/weft/sys")
		var in = []uint64`+inputs+`
		func main() { for _, a := range in { for _, b := range in { `+inGo.String()+` } } }`))
}

func TestHeadersOfAnUnusableKindAreRefused(t *testing.T) {
	c := newCheckout(t)
	_, err := c.tryGenerate(t.TempDir())
	assert.ErrorContains(t, err, "neither rdma/fabric.h nor infiniband/verbs.h is in ")

	folder := c.copyHeaders("libfabric-2.1")
	c.edit(fabricH, "#define FI_MAJOR_VERSION 2", "#define FI_MAJOR_VERSION 1")
	_, err = c.tryGenerate(folder)
	assert.ErrorContains(t, err, "holds libfabric 1.1, and the oldest supported release is 1.17")

	_, err = includeFolders(c.root, "include:absent")
	assert.ErrorContains(t, err, "absent is not a folder")
	assert.Empty(t, c.differences())
}

func TestAProvidersHeaderThatIsNotInstalledDropsNothing(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("libfabric-2.1")
	require.NoError(t, os.Remove(filepath.Join(folder, "rdma/fi_ext_efa.h")))
	c.generate(folder)
	assert.Empty(t, c.differences())
}

func TestOneLibrarysHeadersMayIncludeAnothersFromAnotherFolder(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("rdma-core-65")
	apart := t.TempDir()
	require.NoError(t, os.Rename(filepath.Join(folder, "rdma"), filepath.Join(apart, "rdma")))
	assert.Contains(t, c.generate(apart, folder), "sys/rdmacm: rdma-core 65.0 -> 65.0: 0 added")
	assert.Empty(t, c.differences())
}

func TestRDMACoresReleaseIsReadFromBesideItsHeadersOrGuessed(t *testing.T) {
	c := newCheckout(t)
	folder := c.copyHeaders("rdma-core-65")
	assert.Contains(t, c.generate(folder), "shows its release; taking it for 65.0")
	assert.Empty(t, c.differences())

	c.write("lib/x86_64-linux-gnu/pkgconfig/libibverbs.pc", "Name: libibverbs\nVersion: 1.19.70.2\n")
	assert.Contains(t, c.generate(folder), "sys/verbs: rdma-core 65.0 -> 70.0: 0 added")

	var report strings.Builder
	g := generator{root: c.root, folders: []string{rig.Headers(t, "rdma-core-65")}, rdmaCore: 71 << 16, report: &report}
	_, err := g.generate()
	require.NoError(t, err)
	assert.Contains(t, report.String(), "70.0 -> 71.0")
}

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/gen/internal/emit"
	"github.com/weft-fabric/weft/gen/internal/manifest"
	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/parse"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// fuzzPrelude stands in for the system's headers, which would take most of each run's time.
const fuzzPrelude = `typedef signed char int8_t; typedef short int16_t; typedef unsigned char uint8_t;
typedef unsigned uint32_t; typedef unsigned long uint64_t;
#define NULL ((void *)0)
#define offsetof(type, member) __builtin_offsetof(type, member)
void *memset(void *, int, unsigned long);
`

var (
	readsAFile = regexp.MustCompile(`include|embed`)
	editable   = regexp.MustCompile(`\b(u?int\d+_t|int|long|unsigned|_Bool)\b|\b(\d\w*|[abxysu])\b| [-+*/%&|^<>=]+ `)
	spareWords = [][]string{
		strings.Split("int8_t,uint8_t,int16_t,uint32_t,uint64_t,long,char,_Bool,float,double,void *,const char *,enum fi_shade,fi_box_t,__int128", ","),
		strings.Split("a,b,0,-1,64,0x80000000,~0UL,1.5,'c',\"s\",NULL,&a,!a,(a++),(a = b),sizeof a,(char)300,(a ? b : 0),(1 / 0),FI_SHADE_DARK,fi_narrow,fi_narrow(a)", ","),
		strings.Split(" + , - , * , / , % , & , | , ^ , << , >> , < , == , && , || , = , += , <<= ", ","),
	}
)

// edit replaces a type, an operand or an operator for each two bytes. Few changes to single bytes leave C that compiles.
func edit(header string, edits []byte) string {
	for ; len(edits) >= 2; edits = edits[2:] {
		if found := editable.FindAllStringSubmatchIndex(header, -1); len(found) > 0 {
			at, words := found[len(found)-1-int(edits[0])%len(found)], spareWords[2]
			if at[2] >= 0 {
				words = spareWords[0]
			} else if at[4] >= 0 {
				words = spareWords[1]
			}
			header = header[:at[0]] + words[int(edits[1])%len(words)] + header[at[1]:]
		}
	}
	return header
}

// FuzzHeader has any text translated as a header. That gives an error, or Go that parses.
func FuzzHeader(f *testing.F) {
	sample, err := os.ReadFile("testdata/fi_sample.h")
	require.NoError(f, err)
	parts := strings.Split(string(sample), "\n\n")
	for _, function := range parts[4:] {
		f.Add(strings.Join(parts[1:4], "\n")+"\n"+function, []byte{})
	}
	f.Add("#define FI_A (1ULL << 63)\n#define FI_B \"b\"\n#define FI_C -FI_D\n#define FI_D 'd'\nenum { FI_E = 3, FI_F };", []byte{})
	f.Add("struct fi_o { int (*get)(struct fi_o *, const char *); char name[]; };\nint fi_open(struct fi_o **o, long n[2]);\n"+
		"static inline int fi_get(struct fi_o *o) { switch (o->name[0]) { case 1: return 0; } return o->get ? o->get(o, NULL) : -38; }", []byte{})
	f.Fuzz(func(t *testing.T, header string, edits []byte) {
		if header = edit(header, edits); readsAFile.MatchString(header) {
			return
		}
		folder := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(folder, "rdma"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "prelude.h"), []byte(fuzzPrelude), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(folder, "rdma/fabric.h"), []byte("#include <prelude.h>\n"+header+"\n"), 0o600))
		headers, err := parse.Library(table.Libfabric, []string{folder}, nil)
		if err != nil {
			return
		}
		m := new(manifest.Manifest)
		m.Merge(model.NewRelease(2, 1), headers.Decls, func(string) bool { return false })
		if _, err = emit.Package(table.Libfabric, m, nil, nil); err != nil {
			require.ErrorContains(t, err, "cannot translate")
		}
	})
}

// FuzzManifest checks that whatever is read as a manifest is written, and read again, unchanged.
func FuzzManifest(f *testing.F) {
	text, err := os.ReadFile("manifest/efadv.jsonl")
	require.NoError(f, err)
	f.Add([]byte(strings.Join(strings.Split(string(text), "\n")[:4], "\n")))
	f.Fuzz(func(t *testing.T, text []byte) {
		file := filepath.Join(t.TempDir(), "manifest")
		rewrite := func(text []byte) ([]byte, error) {
			require.NoError(t, os.WriteFile(file, text, 0o600))
			m, err := manifest.Read(file)
			if err != nil {
				return nil, err
			}
			for _, d := range m.Decls {
				model.Trampolines(d.Body)
			}
			return m.Encode()
		}
		if once, err := rewrite(text); err == nil {
			twice, err := rewrite(once)
			require.NoError(t, err)
			require.Equal(t, string(once), string(twice))
		}
	})
}

package descriptor

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func FuzzSockaddr(f *testing.F) {
	f.Add([]byte{})
	for family, size := range map[uint16]int{unix.AF_INET: unix.SizeofSockaddrInet4, unix.AF_INET6: unix.SizeofSockaddrInet6} {
		f.Add(append(binary.NativeEndian.AppendUint16(nil, family), bytes.Repeat([]byte{7}, size-2)...))
	}
	f.Fuzz(func(t *testing.T, name []byte) {
		address := parseSockaddr(name)
		if !address.IsValid() {
			return
		}
		require.Equal(t, binary.BigEndian.Uint16(name[2:]), address.Port())
		if address.Addr().Is4() {
			require.Equal(t, name[4:8], address.Addr().AsSlice())
		} else {
			require.Equal(t, name[8:24], address.Addr().AsSlice())
		}
	})
}

func FuzzMembers(f *testing.F) {
	const last = "\ntfd:        8 events:       19 data: 5  pos:0 ino:23d42 sdev:9\n"
	f.Add([]byte("pos:\t0\nflags:\t02" + last))
	f.Fuzz(func(t *testing.T, info []byte) {
		members := parseMembers(append(bytes.Clone(info), last...))
		require.NotEmpty(t, members)
		require.Equal(t, member{8, 0x23d42}, members[len(members)-1], "no line may spoil the next")
		require.LessOrEqual(t, len(members), 1+bytes.Count(info, []byte("tfd:")))
	})
}

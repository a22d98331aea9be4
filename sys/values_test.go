package sys_test

import (
	"net/netip"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/sys"
)

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

func TestCStringsRoundTrip(t *testing.T) {
	for _, text := range []string{"", "tcp;ofi_rxm"} {
		p := sys.CString(text)
		assert.Equal(t, text, sys.GoString(p))
		sys.Free(unsafe.Pointer(p))
	}
	assert.Empty(t, sys.GoString(nil))
	p := sys.CBytes([]byte{1, 0, 2})
	defer sys.Free(p)
	assert.Equal(t, []byte{1, 0, 2}, unsafe.Slice((*byte)(p), 3))
}

func TestNetworkOrderPutsTheHighByteFirst(t *testing.T) {
	a, b, c := sys.ToBe16(0x0102), sys.ToBe32(0x01020304), sys.ToBe64(0x0102030405060708)
	assert.Equal(t, [][]byte{{1, 2}, {1, 2, 3, 4}, {1, 2, 3, 4, 5, 6, 7, 8}}, [][]byte{bytesOf(&a), bytesOf(&b), bytesOf(&c)})
	assert.Equal(t, []uint64{0x0102, 0x01020304, 0x0102030405060708}, []uint64{uint64(a.Host()), uint64(b.Host()), c.Host()})
}

func TestSocketAddressesRoundTrip(t *testing.T) {
	for _, text := range []string{"127.0.0.1:7000", "[::1]:1", "[fe80::1%3]:65535"} {
		assert.Equal(t, text, sys.NewSockaddr(netip.MustParseAddrPort(text)).AddrPort().String())
	}
	assert.Equal(t, []byte{0x1b, 0x58, 127, 0, 0, 1}, sys.NewSockaddr(netip.MustParseAddrPort("127.0.0.1:7000")).Data[:6])
	assert.Nil(t, sys.NewSockaddr(netip.AddrPort{}))
	assert.Nil(t, sys.NewSockaddr(netip.MustParseAddrPort("[fe80::1%eth0]:1")))
	assert.False(t, (*sys.Sockaddr)(nil).AddrPort().IsValid())
}

func TestEnumsPrintTheirCNames(t *testing.T) {
	assert.Equal(t, "FI_EP_RDM", sys.FI_EP_RDM.String())
	assert.Equal(t, "FI_EP_UNSPEC", sys.EpType(0).String())
	assert.Equal(t, "EpType(99)", sys.EpType(99).String())
}

func TestPureInlineFunctionsNeedNoLibrary(t *testing.T) {
	assert.EqualValues(t, 0x10011, sys.FI_VERSION(1, 17))
	assert.EqualValues(t, 17, sys.FI_MINOR(0x10011))
	assert.Equal(t, sys.Addr(3<<62|5), sys.RxAddr(5, 3, 2))
	assert.EqualValues(t, 46, sys.TcDscpGet(sys.TcDscpSet(46)))
	assert.Zero(t, sys.TcDscpGet(sys.FI_TC_BULK_DATA))
	assert.Equal(t, uint64(7<<32|0xffffffff), sys.TagMpi(-1, 7))
}

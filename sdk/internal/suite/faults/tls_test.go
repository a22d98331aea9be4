//go:build linux

package faults

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

// identity is a self-signed certificate, and a pool that trusts only it.
type identity struct {
	certificates []tls.Certificate
	trust        *x509.CertPool
}

func newIdentity(t testing.TB, name string, host net.IP) identity {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{host},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	id := identity{[]tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, x509.NewCertPool()}
	id.trust.AddCert(leaf)
	return id
}

// listens requires a certificate from dialers if it is given one to trust.
func (id identity) listens(dialers *x509.CertPool) sdk.ConnOption {
	config := &tls.Config{Certificates: id.certificates, ClientCAs: dialers}
	if dialers != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return sdk.WithTLS(config)
}

func (id identity) dials(listener identity) sdk.ConnOption {
	return sdk.WithTLS(&tls.Config{Certificates: id.certificates, RootCAs: listener.trust})
}

var loopback = net.IPv4(127, 0, 0, 1)

func TestMutualTLSTellsEachSideWhoTheOtherIs(t *testing.T) {
	each(t, dialledWays, func(t *testing.T, w way) {
		server, user := newIdentity(t, "server", loopback), newIdentity(t, "user", loopback)
		cfg := w.config(never)
		listener := listen(t, open(t, cfg), server.listens(user.trust))
		dialled, accepted := requireNextAccepted(t, open(t, cfg), listener, user.dials(server))
		require.Equal(t, "server", dialled.TLS().PeerCertificates[0].Subject.CommonName)
		require.Equal(t, "user", accepted.TLS().PeerCertificates[0].Subject.CommonName)

		require.NoError(t, dialled.Close())
		await(t, "Done to close", accepted.Done())
		require.ErrorIs(t, accepted.Err(), sdk.ErrPeerLeft, "the goodbye travels over TLS too")
	})
}

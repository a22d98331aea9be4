//go:build linux && cgo

package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// identity is a certificate and its key, also as files.
type identity struct {
	cert              *x509.Certificate
	key               ed25519.PrivateKey
	certFile, keyFile string
}

// certify makes an identity for name, or an authority if there is no issuer.
func certify(t *testing.T, issuer *identity, name string) *identity {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	id := &identity{key: key, cert: &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = id
	} else if ip := net.ParseIP(name); ip != nil {
		id.cert.IPAddresses = []net.IP{ip}
	} else {
		id.cert.DNSNames = []string{name}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, public, issuer.key)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	id.certFile = fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	id.keyFile = fileWith(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return id
}

func (id *identity) flags(more ...string) []string {
	return append([]string{"--tls-cert", id.certFile, "--tls-key", id.keyFile}, more...)
}

func TestOnlyASenderWithTheRightCredentialsGetsIn(t *testing.T) {
	t.Parallel()
	const secret = "correct horse battery staple"
	ca, otherCA := certify(t, nil, "ca"), certify(t, nil, "other")
	server, named := certify(t, ca, "127.0.0.1"), certify(t, ca, "receiver.test")
	trust := []string{"--tls-ca", ca.certFile}

	type attempt struct {
		env, flags []string
		refusal    string
	}
	for name, c := range map[string]struct {
		recv     []string
		attempts []attempt // the last one is right
	}{
		"secret": {[]string{"--secret-file", fileWith(t, []byte("\uFEFF"+secret+"\r\n"))}, []attempt{
			{refusal: "only one side has a shared secret"},
			{env: []string{"WEFT_SECRET=" + secret + "?"}, refusal: "the shared secrets differ"},
			{env: []string{"WEFT_SECRET=" + secret}},
		}},
		"TLS": {named.flags(), []attempt{
			{refusal: "only one side uses TLS"},
			{flags: []string{"--tls-server-name", "receiver.test"}, refusal: "unknown authority"},
			{flags: trust, refusal: "cannot validate certificate for 127.0.0.1"},
			{flags: append([]string{"--tls-server-name", "receiver.test"}, trust...)},
		}},
		"mutual TLS": {server.flags(trust...), []attempt{
			{flags: trust, refusal: "certificate required"},
			{flags: certify(t, otherCA, "sender").flags(trust...), refusal: "tls: "},
			{flags: certify(t, ca, "sender").flags(trust...)},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := fileWith(t, older)
			recv, address := startRecv(t, nil, append(c.recv, "-vv", out)...)
			for _, a := range c.attempts {
				holdsOnly(t, out, older)
				send := startWeft(t, a.env, append([]string{"send", "-vv", "--to", address, fileWith(t, []byte("newer"))}, a.flags...)...)
				if a.refusal != "" {
					failsWith(t, send, a.refusal)
				} else {
					require.NoError(t, send.Wait())
				}
				assert.NotContains(t, send.Stderr(), secret)
			}
			require.NoError(t, recv.Wait())
			holdsOnly(t, out, []byte("newer"))
			assert.NotContains(t, recv.Stderr(), secret)
		})
	}
}

func TestACertificatesNamesCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	ca := certify(t, nil, "ca")
	_, address := startRecv(t, nil, certify(t, ca, "\x1b[2J").flags(fileWith(t, nil))...)
	send := startWeft(t, nil, "send", "--tls-ca", ca.certFile, "--tls-server-name", "receiver.test", "--to", address, fileWith(t, nil))
	failsWith(t, send, `\x1b[2J`)
	assert.NotContains(t, send.Stderr(), "\x1b")
}

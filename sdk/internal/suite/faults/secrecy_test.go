//go:build linux

package faults

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

// spellings returns the ways in which fmt and slog could show some bytes.
func spellings(secret []byte) []string {
	return []string{
		string(secret), hex.EncodeToString(secret), strings.Trim(fmt.Sprintf("%d", secret), "[]"), base64.RawStdEncoding.EncodeToString(secret),
	}
}

func TestSecretsAndKeysStayOutOfLogsErrorsAndFormatting(t *testing.T) {
	t.Parallel()
	cfg, log, ctx := dialledRDM.config(never), new(logbook), bounded(t)
	right, wrong := []byte("the right shared secret!"), []byte("the wrong shared secret!")
	node, other := open(t, cfg, log.option()), open(t, cfg, log.option())
	owner := serve(t, node, cfg, sdk.WithSecret(right))

	var wiretap logbook
	tapped := owner.contact
	tapped.Listen = relay(t, owner.Listen, func(_ int, data []byte) []byte {
		slog.New(&wiretap).Info(string(data))
		return data
	})
	dialled := dialledRDM.connect(t, other, tapped, sdk.WithSecret(right))
	for _, spelling := range spellings(right) {
		require.NotContains(t, wiretap.String(), spelling)
	}
	added := greetedRDM.connect(t, other, owner.contact)
	foreign, done, err := owner.window.Export()
	require.NoError(t, err)
	done()

	hidden := append(spellings(right), spellings(wrong)...)
	numbers := []uint64{uint64(foreign.Key)}
	editAddress(t, owner.Address, func(a *wire.Address) { numbers = append(numbers, a.Secret[0], a.Secret[1]) })
	tokenSecret := tokenFields(t, owner.Token).Secret
	for _, n := range append(numbers, tokenSecret[0], tokenSecret[1]) {
		hidden = append(hidden, fmt.Sprint(n), fmt.Sprintf("%x", n))
	}
	tokenText, err := owner.Token.MarshalText()
	require.NoError(t, err)
	addressText, err := owner.Address.MarshalText()
	require.NoError(t, err)
	hidden = append(hidden, string(tokenText[:len(tokenText)-8]), string(addressText[:len(addressText)-8]))
	requireHidden := func(what, text string) {
		t.Helper()
		for _, secret := range hidden {
			require.False(t, strings.Contains(text, secret), "%s shows %q", what, secret)
		}
	}

	for _, value := range []any{owner.Token, owner.Address, foreign, owner.window, dialled.remote, added.remote, node} {
		for _, format := range []string{"%v", "%+v", "%#v", "%s"} {
			requireHidden(fmt.Sprintf("%s of %T", format, value), fmt.Sprintf(format, value))
		}
		var logged bytes.Buffer
		slog.New(slog.NewTextHandler(&logged, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&logged, nil)).Info("", "value", value)
		requireHidden(fmt.Sprintf("the log of %T", value), logged.String())
	}

	require.NoError(t, owner.window.Revoke(ctx))
	var failures [6]error
	_, failures[0] = other.Dial(ctx, owner.Listen, sdk.WithSecret(wrong))
	_, failures[1] = dialled.Attach(ctx, owner.Token)
	failures[2] = dialled.remote.Write(ctx, sdk.Bytes([]byte{1}), 0)
	_, failures[3] = node.AddPeer(ctx, editAddress(t, owner.Address, func(a *wire.Address) { a.Incarnation++ }))
	_, failures[4] = sdk.ParseToken(string(tokenText[:len(tokenText)-1]))
	_, failures[5] = sdk.ParseAddress(string(addressText[:len(addressText)-1]))
	for i, err := range failures {
		require.Error(t, err, "call %d", i)
		requireHidden("an error", fmt.Sprintf("%[1]v %+[1]v %#[1]v", err))
	}
	log.await(t, "handshake failed", 1)
	require.NoError(t, errors.Join(other.Close(), node.Close()))
	requireHidden("the log", log.String())
}

// A terminal would clear its screen, and a log would gain a line.
const hostile = "\x1b[2J\nforged line"

func requireQuoted(t testing.TB, text string) {
	t.Helper()
	require.Contains(t, text, `\x1b[2J`)
	require.NotContains(t, text, "\x1b")
	require.NotContains(t, text, "\nforged")
}

func TestADialersTextIsQuoted(t *testing.T) {
	t.Parallel()
	nonce := step(fmt.Sprintf(`{"nonce":%s}`, rig.JSON(t, randomBytes(32))))
	for name, says := range map[string]string{
		"in place of the preamble": hostile,
		"in a refusal":             preamble + step(`{"refusal":`+rig.JSON(t, hostile)+`}`),
		"as a provider":            preamble + nonce + step(`{"transports":[{"provider":`+rig.JSON(t, hostile)+`}]}`),
	} {
		t.Run(name, func(t *testing.T) {
			log := new(logbook)
			conn := rawDial(t, listen(t, open(t, dialledMsg.config(never), log.option())).Addr().String())
			_, err := io.WriteString(conn, says)
			require.NoError(t, err)
			log.await(t, "handshake failed", 1)
			requireQuoted(t, log.String())
		})
	}
}

func TestAListenersTextIsQuotedAndCutShort(t *testing.T) {
	t.Parallel()
	node := open(t, dialledMsg.config(never))
	for name, says := range map[string]string{
		"in place of the preamble": hostile,
		"in a refusal":             preamble + step(`{"refusal":`+rig.JSON(t, hostile+strings.Repeat("x", 30_000))+`}`),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := node.Dial(bounded(t), recite(t, says))
			require.Error(t, err)
			requireQuoted(t, err.Error())
			require.Less(t, len(err.Error()), 2000)
		})
	}
}

func TestAnAddressesTextIsQuoted(t *testing.T) {
	t.Parallel()
	cfg := greetedRDM.config(never)
	address := editAddress(t, serve(t, open(t, cfg), cfg).Address, func(a *wire.Address) { a.Contacts, a.Routes[0].Transport.Scope = nil, hostile })
	_, err := open(t, cfg).AddPeer(bounded(t), address)
	require.ErrorIs(t, err, sdk.ErrInvalid)
	requireQuoted(t, err.Error())
}

// recite listens for one connection, says its piece and hears the rest out.
func recite(t testing.TB, says string) (address string) {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		if conn, err := socket.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, says) // the dialer's error tells whether it arrived
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	return socket.Addr().String()
}

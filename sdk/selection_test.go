package sdk_test

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/provider"
)

func (c *trial) preferring(providers ...config.Provider) config.Config {
	cfg := c.config()
	cfg.Providers, cfg.Endpoint = providers, config.EndpointAuto
	return cfg
}

// absentProvider returns one whose device this host lacks.
func (c *trial) absentProvider() config.Provider {
	for _, p := range []config.Provider{config.EFADirect, config.Verbs} {
		if _, err := provider.Discover(p, config.EndpointAuto); err != nil {
			return p
		}
	}
	return config.Other("absent")
}

func TestAMissingProviderIsAnErrorAndNeverTCP(t *testing.T) {
	conform(t, func(c *trial) {
		absent := c.absentProvider()
		node, err := sdk.Open(c.ctx, c.preferring(absent, config.Other("nonesuch")))
		assert.Nil(c, node)
		var why *provider.Error
		require.ErrorAs(c, err, &why)
		require.Len(c, why.Rejected, 2)
		assert.Equal(c, absent, why.Rejected[0].Provider)
		assert.Regexp(c, absent.String()+`: .*(no device|no fabric|cannot do both).*; other:nonesuch: .*no provider "nonesuch"`, err.Error())
	})
}

func TestAFallbackIsLoggedWithItsReason(t *testing.T) {
	conform(t, func(c *trial) {
		var log logBook
		absent := c.absentProvider()
		node := c.openWith(c.preferring(absent, c.provider), sdk.WithLogger(log.logger()))
		assert.Equal(c, c.provider, node.Provider())
		assert.Regexp(c, `level=WARN .*provider=`+absent.String()+` reason=".*(no device|no fabric|cannot do both).* using=`+c.provider.String(), log.String())
		c.exchange(c.connect(node, c.open()))
	})
}

func TestDialAgreesOnTheDialersFirstCommonProvider(t *testing.T) {
	conform(t, func(c *trial) {
		ours, other := c.provider, c.another()
		both, reversed := c.openWith(c.preferring(ours, other)), c.openWith(c.preferring(other, ours))
		onlyOther := c.openWith(c.preferring(other))
		window := c.expose(c.alloc(both, pulled), sdk.ReadWrite)
		for i, row := range []struct {
			dialer, listener *sdk.Node
			want             config.Provider
		}{{both, reversed, ours}, {reversed, both, other}, {both, onlyOther, other}, {onlyOther, both, other}} {
			d := c.connect(row.dialer, row.listener)
			assert.Equal(c, row.want, d.toB.Provider())
			assert.Equal(c, row.want, d.toA.Provider())
			toOwner := d.toB
			if row.dialer == both {
				toOwner = d.toA
			}
			remote := c.attach(toOwner, window.Token())
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(i, pulled)), 0), "one token serves every provider")
			c.same(noise(i, pulled), window.Bytes())
			assert.Equal(c, sdk.AtomicByOwner, remote.Word64(0).Method(sdk.AtomicAdd), "providers must not mix their atomics")
		}
	})
}

func TestDialWithNoCommonProviderNamesBothLists(t *testing.T) {
	conform(t, func(c *trial) {
		listener := c.listen(c.openWith(c.preferring(c.another())))
		err := errorOf(c.open().Dial(c.ctx, listener.Addr().String()))
		c.refused(err, sdk.ErrRefused)
		assert.Regexp(c, `dialer has .*`+c.provider.String()+`.* listener .*`+c.another().String(), err.Error())
	})
}

func TestAutoTakesTheOtherSidesEndpointType(t *testing.T) {
	conform(t, func(c *trial) {
		auto, fixed := c.openWith(c.preferring(c.provider)), c.open()
		for _, d := range []duo{c.connect(auto, fixed), c.connect(fixed, auto)} {
			assert.Equal(c, c.dialled(), d.toB.Endpoint())
			c.exchange(d)
		}
	})
}

func TestAnUnknownInterfaceListsThoseThatExist(t *testing.T) {
	conform(t, func(c *trial) {
		cfg := c.config()
		cfg.Interfaces = []string{"eth9"}
		err := errorOf(sdk.Open(c.ctx, cfg))
		require.ErrorContains(c, err, `"eth9"`)
		if c.provider == config.SHM {
			assert.ErrorContains(c, err, `"lo"`)
			return
		}
		name := c.open().Devices()[0].Name
		cfg.Interfaces = []string{name}
		devices := c.openWith(cfg).Devices()
		require.Len(c, devices, 1)
		assert.Equal(c, name, devices[0].Name)
		assert.ErrorContains(c, err, `"`+name[:min(len(name), len("rdmap16s27"))])
	})
}

func TestBindChoosesTheFabricsPort(t *testing.T) {
	conform(t, func(c *trial) {
		if c.provider != config.TCP {
			c.Skip("only tcp's ports are the kernel's own")
		}
		cfg := c.config()
		taken, err := net.Listen("tcp", net.JoinHostPort(string(cfg.Bind), "0"))
		require.NoError(c, err)
		defer taken.Close()
		cfg.Bind = config.Bind(taken.Addr().String())
		require.ErrorAs(c, errorOf(sdk.Open(c.ctx, cfg)), new(*provider.Error), "the port is taken")
		require.NoError(c, taken.Close())
		c.exchange(c.connect(c.open(), c.openWith(cfg)))
		require.Error(c, errorOf(net.Listen("tcp", string(cfg.Bind))), "the node has the port")
	})
}

func TestOpenRefusesBadSettings(t *testing.T) {
	conform(t, func(c *trial) {
		for _, option := range []sdk.Option{sdk.WithCredit(0, mib), sdk.WithCredit(8, 1), sdk.WithPooledLimit(0)} {
			c.refused(errorOf(sdk.Open(c.ctx, c.config(), option)), sdk.ErrInvalid)
		}
		c.refused(errorOf(sdk.Open(c.cancelled(), c.config())), context.Canceled)
		cfg := c.config()
		cfg.MaxInFlight = -1
		require.ErrorAs(c, errorOf(sdk.Open(c.ctx, cfg)), new(*config.Error))
	})
}

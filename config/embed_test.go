package config_test

import (
	"encoding/json"
	"strings"
	"testing"

	burntsushi "github.com/BurntSushi/toml"
	pelletier "github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

type application struct {
	Port int           `toml:"port" json:"port" yaml:"port"`
	Weft config.Config `toml:"weft" json:"weft" yaml:"weft"`
}

type flatApplication struct {
	config.Config `yaml:",inline"`
	Port          int `toml:"port" json:"port" yaml:"port"`
}

const fullYAML = `port: 80
weft:
  providers: [verbs, EFA-Direct, "other:cxi"]
  endpoint: rdm
  interfaces: [ib0, rdmap16s27]
  bind: "[fd00::5]:7100"
  max_in_flight: 2000
  crc_pool_threads: 3
  progress_deadline: {secs: 2, nanos: 250000000}
  peer_timeout: 1m30s
  quiesce_writes: false
  liveness_probe: 40ms
  gpu_memory: CUDA
  gpu_bounce: false
  gpu_bounce_mib: 16
`

var codecs = []struct {
	name      string
	marshal   func(any) ([]byte, error)
	unmarshal func([]byte, any) error
	sample    string
}{
	{"BurntSushi", burntsushi.Marshal, burntsushi.Unmarshal,
		"port = 80\n[weft]\n" + edited("efa-direct", "EFA-Direct", `"2.25s"`, "{ secs = 2, nanos = 250000000 }")},
	{"pelletier", pelletier.Marshal, pelletier.Unmarshal, "port = 80\n[weft]\n" + edited("efa-direct", "EFA-Direct")},
	{"json", json.Marshal, json.Unmarshal, `{"port": 80, "weft": ` + fullJSON + "}"},
	{"yaml", yaml.Marshal, yaml.Unmarshal, fullYAML},
}

func TestApplicationsDecodeAnEmbeddedConfig(t *testing.T) {
	for _, codec := range codecs {
		t.Run(codec.name, func(t *testing.T) {
			var app application
			require.NoError(t, codec.unmarshal([]byte(codec.sample), &app))
			got, err := app.Weft.WithEnv()
			require.NoError(t, err)
			diff.Require(t, full(), got)
			require.Equal(t, 80, app.Port)
		})
	}
}

func TestAMistakeInAnEmbeddedConfigIsNeverAccepted(t *testing.T) {
	mistakes := [][]string{{"verbs", "vrebs"}, {"rdm\"", "rmd\"", "rdm\n", "rmd\n"}, {"fd00::5", "host"}, {"2000", "-1"}, {`"40ms"`, "40", "40ms", "40"}}
	for _, codec := range codecs {
		for _, mistake := range mistakes {
			var app application
			err := codec.unmarshal([]byte(strings.NewReplacer(mistake...).Replace(codec.sample)), &app)
			if err == nil {
				err = app.Weft.Validate()
			}
			require.ErrorContains(t, err, strings.Trim(mistake[1], `"`), codec.name)
		}
	}
}

func TestWhatAnApplicationWritesLoadsAgain(t *testing.T) {
	for _, codec := range codecs {
		for _, want := range []config.Config{{}, config.Default(), full()} {
			t.Run(codec.name, func(t *testing.T) {
				data, err := codec.marshal(flatApplication{want, 80})
				require.NoError(t, err)
				var flat flatApplication
				require.NoError(t, codec.unmarshal(data, &flat))
				require.Equal(t, flatApplication{want, 80}, flat)

				if codec.name == "yaml" {
					return
				}
				data, err = codec.marshal(application{80, want})
				require.NoError(t, err)
				got, err := load(t, "app.conf", string(data))
				require.NoError(t, err, "%s", data)
				diff.Require(t, want.WithDefaults(), got)
			})
		}
	}
}

package config_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/weft-fabric/weft/config"
)

func ExampleLoad() {
	cfg, err := config.Load("testdata/weft.toml")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Providers, cfg.PeerTimeout, cfg.ProgressDeadline)
	// Output: [efa-direct tcp] 10s 1s
}

// An application keeps Weft's settings in its own file.
func ExampleConfig_WithEnv() {
	var app struct {
		Port int           `json:"port"`
		Weft config.Config `json:"weft"`
	}
	if err := json.Unmarshal([]byte(`{"port": 8080, "weft": {"providers": ["shm"]}}`), &app); err != nil {
		log.Fatal(err)
	}
	cfg, err := app.Weft.WithEnv()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Providers, cfg.PeerTimeout)
	// Output: [shm] 5s
}

func ExampleConfig_TOML() {
	fmt.Print(config.Config{Bind: "127.0.0.1", MaxInFlight: 64}.TOML())
	// Output:
	// providers = ["tcp"]
	// endpoint = "auto"
	// interfaces = []
	// bind = "127.0.0.1"
	// max_in_flight = 64
	// # crc_pool_threads is not set: 2 for each device
	// progress_deadline = "1s"
	// peer_timeout = "5s"
	// quiesce_writes = true
	// # liveness_probe is not set: no probe is made
	// gpu_memory = "none"
	// gpu_bounce = true
	// gpu_bounce_mib = 64
}

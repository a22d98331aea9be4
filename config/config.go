// Package config holds the settings of a Weft node, and reads them from TOML or
// JSON files and from WEFT_* environment variables.
//
// [Load] reads a file. An application that has its own configuration file puts
// a [Config] in its own struct instead, decodes that with any TOML, JSON or YAML
// library, and then calls [Config.WithEnv].
//
// The package reads the file that it is given and the environment. It never
// loads libfabric, and it builds without cgo.
package config

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Config is the configuration of one node. A field's zero value stands for its
// default, so the zero Config is ready to use.
//
// Config has no unmarshalling method of its own: one would be promoted to a
// struct that embeds Config, and swallow that struct's other fields.
type Config struct {
	// Providers lists the providers to try, the preferred one first. The default
	// is TCP alone.
	Providers []Provider `toml:"providers,omitempty" json:"providers,omitempty" yaml:"providers,omitempty"`

	// Endpoint is the kind of libfabric endpoint that links to peers use.
	Endpoint Endpoint `toml:"endpoint,omitempty" json:"endpoint,omitempty" yaml:"endpoint,omitempty"`

	// Interfaces names the network interfaces or RDMA devices to use. Empty means
	// all that are discovered.
	Interfaces []string `toml:"interfaces,omitempty" json:"interfaces,omitempty" yaml:"interfaces,omitempty"`

	// Bind is the source address on providers that use IP addresses. Empty lets
	// the provider choose.
	Bind Bind `toml:"bind,omitempty" json:"bind,omitempty" yaml:"bind,omitempty"`

	// MaxInFlight caps the operations that are posted at once. The default
	// follows the provider's transmit depth.
	MaxInFlight int `toml:"max_in_flight,omitempty,omitzero" json:"max_in_flight,omitempty" yaml:"max_in_flight,omitempty"`

	// CRCPoolThreads is how many checksums are computed at once. The default is
	// two for each device.
	CRCPoolThreads int `toml:"crc_pool_threads,omitempty,omitzero" json:"crc_pool_threads,omitempty" yaml:"crc_pool_threads,omitempty"`

	// ProgressDeadline is how long the provider may keep refusing to take one
	// operation before that operation alone fails, once the peer has fallen silent.
	// The default is 1s.
	ProgressDeadline Duration `toml:"progress_deadline,omitempty,omitzero" json:"progress_deadline,omitempty" yaml:"progress_deadline,omitempty"`

	// PeerTimeout says how long a peer may be silent: it is kept after 0.8 of this,
	// and lost within 1.5 times this. The default is 5s.
	PeerTimeout Duration `toml:"peer_timeout,omitempty,omitzero" json:"peer_timeout,omitempty" yaml:"peer_timeout,omitempty"`

	// QuiesceWrites makes a write on an EFA device read its last byte back before
	// it is reported, which proves that the bytes are in the target's memory. nil
	// means true.
	QuiesceWrites *bool `toml:"quiesce_writes,omitempty" json:"quiesce_writes,omitempty" yaml:"quiesce_writes,omitempty"`

	// LivenessProbe, unless zero, has a 0-byte read prove a new peer alive before
	// large reads go to it, and is how long that read may take.
	LivenessProbe Duration `toml:"liveness_probe,omitempty,omitzero" json:"liveness_probe,omitempty" yaml:"liveness_probe,omitempty"`

	// GPUMemory says that the node will move a GPU's memory, so that it opens its devices
	// for that. Without it such memory still moves, but never straight through a NIC.
	GPUMemory GPU `toml:"gpu_memory,omitempty" json:"gpu_memory,omitempty" yaml:"gpu_memory,omitempty"`

	// GPUBounce lets GPU memory move through buffers in host memory where there is
	// no direct path. If it is false, that is an error instead. nil means true.
	GPUBounce *bool `toml:"gpu_bounce,omitempty" json:"gpu_bounce,omitempty" yaml:"gpu_bounce,omitempty"`

	// GPUBounceMiB is the most host memory that the node pins for those buffers. The default is 64.
	GPUBounceMiB int `toml:"gpu_bounce_mib,omitempty,omitzero" json:"gpu_bounce_mib,omitempty" yaml:"gpu_bounce_mib,omitempty"`
}

// Default returns what an empty file means.
func Default() Config { return Config{}.WithDefaults() }

// WithDefaults returns a copy of c, sharing no memory with it, in which unset
// fields have their defaults and providers have their usual spelling.
// MaxInFlight and CRCPoolThreads stay zero, since their defaults depend on the
// devices that a node finds.
func (c Config) WithDefaults() Config {
	providers := []Provider{TCP}
	if len(c.Providers) > 0 {
		providers = make([]Provider, len(c.Providers))
		for i, p := range c.Providers {
			providers[i] = p.canonical()
		}
	}
	c.Providers = providers
	c.Interfaces = slices.Concat(c.Interfaces)
	c.ProgressDeadline = cmp.Or(c.ProgressDeadline, Duration(time.Second))
	c.PeerTimeout = cmp.Or(c.PeerTimeout, Duration(5*time.Second))
	c.QuiesceWrites = new(c.QuiesceWrites == nil || *c.QuiesceWrites)
	c.GPUMemory = cmp.Or(c.GPUMemory.canonical(), NoGPU)
	c.GPUBounce = new(c.GPUBounce == nil || *c.GPUBounce)
	c.GPUBounceMiB = cmp.Or(c.GPUBounceMiB, 64)
	return c
}

// Validate returns an [*Error] for each field that holds a value that no node
// could use, joined. Whether this host has the providers and interfaces shows
// only when a node is opened.
func (c Config) Validate() error {
	var problems []error
	for _, s := range settings {
		if err := s.check(&c); err != nil {
			problems = append(problems, &Error{Key: s.key, Reason: err.Error()})
		}
	}
	return errors.Join(problems...)
}

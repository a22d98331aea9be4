package config

import (
	"fmt"
	"slices"
	"strings"
)

// GPU is a kind of GPU. Case does not matter, and "" means [NoGPU].
type GPU string

// The kinds of GPU.
const (
	// NoGPU opens the devices for host memory alone.
	NoGPU GPU = "none"
	// CUDA is NVIDIA's.
	CUDA GPU = "cuda"
)

var gpus = []GPU{NoGPU, CUDA}

func (g GPU) canonical() GPU { return GPU(strings.ToLower(strings.TrimSpace(string(g)))) }

func (g GPU) check() error {
	if name := g.canonical(); name != "" && !slices.Contains(gpus, name) {
		return fmt.Errorf("unknown kind of GPU %s; %s", quote(string(g)), suggest(string(name), gpus))
	}
	return nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (g *GPU) UnmarshalText(text []byte) error {
	*g = GPU(text).canonical()
	return g.check()
}

func readGPU(v *value) (GPU, error) {
	word, err := v.word(`"cuda"`)
	return GPU(word).canonical(), err
}

//go:build linux && !race && regen

package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/tools/rig"
)

// These tests need the older headers and the arm64 tools. `make test-gen` installs both.

var arm64 = target{[]string{"CGO_ENABLED=0", "GOARCH=arm64", "go", "run", "-exec", "qemu-aarch64"}, "aarch64-linux-gnu-gcc"}

func oldestFolders(t *testing.T) []string {
	return []string{rig.Headers(t, "libfabric-1.17"), rig.Headers(t, "rdma-core-44")}
}

func TestTheCrossCompilerAgreesWithTheLayoutsOnArm64(t *testing.T) {
	layoutCheck{target: arm64, folders: pinnedFolders(t)}.verify(newCheckout(t))
}

func TestTheLayoutCheckTellsTheArchitecturesApart(t *testing.T) {
	amd64Layouts := target{[]string{"CGO_ENABLED=0", "GOARCH=amd64", "go", "run"}, arm64.compiler}
	complaints, _ := layoutCheck{target: amd64Layouts, folders: pinnedFolders(t)}.problems(newCheckout(t))
	assert.Contains(t, complaints, "offsetof(struct ibv_qp_ex, wr_id)")
	assert.NotContains(t, complaints, "struct fi")
}

func TestTheCommittedLayoutsAlsoFitTheOldestReleases(t *testing.T) {
	older := map[string]model.Release{"libfabric": model.NewRelease(1, 17), "rdma-core": model.NewRelease(44, 0)}
	layoutCheck{host, oldestFolders(t), older}.verify(newCheckout(t))
}

func TestRegeneratingOnOlderReleasesBuildsAndCanBeUndone(t *testing.T) {
	for _, releases := range [][2]string{{"libfabric-1.17", "rdma-core-44"}, {"libfabric-1.22", "rdma-core-65"}} {
		t.Run(releases[0]+" "+releases[1], func(t *testing.T) {
			folders := []string{rig.Headers(t, releases[0]), rig.Headers(t, releases[1])}
			c := newCheckout(t, usersOfSys(t)...)
			report := c.generate(folders...)
			assert.Contains(t, report, "removed fi_fabric2: kept from release 2.1")
			assert.Contains(t, report, "added   FI_BUFFERED_RECV")
			assert.NotContains(t, report, "warning")

			verifyCoverage(c, folders)
			layoutCheck{target: host, folders: folders}.verify(c)
			c.run("go", "build", "./...")
			if !testing.Short() {
				layoutCheck{target: arm64, folders: folders}.verify(c)
				for _, library := range []string{"", rig.Libfabric26(t)} {
					// Vet would look for cgo's sources in whichever checkout filled the build cache.
					c.run("WEFT_LIBFABRIC="+library, "go", "test", "-vet=off", "-timeout", "5m",
						"-skip", "EmulatedDevice", // it calls what rdma-core 44 lacks
						"./sys/...", "./examples/sys-pingpong")
				}
			}

			c.generate(pinnedFolders(t)...)
			assert.Empty(t, c.differences())
		})
	}
}

// usersOfSys lists the other folders that must build on regenerated bindings.
func usersOfSys(t *testing.T) []string {
	folders := []string{"config", "internal", "sdk"}
	if !testing.Short() {
		folders = append(folders, "tools", "examples")
	}
	return slices.DeleteFunc(folders, func(folder string) bool {
		_, err := os.Stat(filepath.Join(rig.Root(t), folder))
		return err != nil
	})
}

package shm

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Folder holds the sockets at which devices meet.
const Folder = "/dev/shm"

// Transport is what nodes call the device on the wire. To those at 85aa94c, "shm" is libfabric's provider.
const Transport = "weft-shm"

// The limits of a device.
const (
	MaxMessage  = 16 << 10
	MaxTransfer = 1 << 30
	Depth       = 1024
)

// A name is a file's in Folder. It is random, so that no process ever gets another's.
var (
	nameForm   = regexp.MustCompile(`^weft-[0-9a-f]{16}\.link$`)
	socketForm = regexp.MustCompile(`^weft-[0-9a-f]{16}\.link(\.contact)?$`)
)

func freshName() wire.Name { return fmt.Appendf(nil, "weft-%016x.link", wire.Random()) }

// CheckName refuses a name that is not a device's, and so might lead to any other socket.
func CheckName(name wire.Name) error {
	if !nameForm.Match(name) {
		return errors.New("the fabric address is not that of a Weft node on shm")
	}
	return nil
}

func pathOf(name wire.Name) string { return filepath.Join(Folder, string(name)) }

// ContactPath returns where the node of the device with a checked name takes handshakes.
func ContactPath(name wire.Name) string { return pathOf(name) + contactSuffix }

const contactSuffix = ".contact"

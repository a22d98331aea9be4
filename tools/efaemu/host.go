package efaemu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// The control file, as struct control in device/control.c lays it out.
const (
	controlPrefix = "process-"
	maxEndpoints  = 1024
	recordSize    = 256
	lostOffset    = MaxDevices * recordSize
)

type deviceRecord struct {
	Condition, Present uint64
	Counters           [recordSize/8 - 2]uint64
}

type condition uint64

const (
	healthy condition = iota
	failed
	disconnected
)

// Host controls and observes the devices of one process, from that process or
// from any other. A fault holds for all traffic that a device handles after the
// call returns. Devices go by their index, from 0.
type Host struct{ controlFile string }

// FailDevice breaks a device. Its operations, new or in flight, end with an
// error, though a write in flight may have arrived. Its receives never end,
// nothing new can be opened or registered on it, and peers hear only silence.
func (h Host) FailDevice(index int) error { return h.setCondition(index, failed) }

// DisconnectDevice pulls a device's cable: it and its peers hear only silence.
func (h Host) DisconnectDevice(index int) error { return h.setCondition(index, disconnected) }

// RestoreDevice undoes FailDevice, DisconnectDevice or Lose for one device.
// Operations that have met silence still time out.
func (h Host) RestoreDevice(index int) error { return h.setCondition(index, healthy) }

// Lose disconnects every device. The process runs on, and its TCP connections stay up.
func (h Host) Lose() error {
	var err error
	for index := range MaxDevices {
		err = errors.Join(err, h.DisconnectDevice(index))
	}
	return err
}

// LoseEndpoint disconnects one endpoint of this host for the rest of its life,
// which serves where several nodes share a process. address is from fi_getname.
func (h Host) LoseEndpoint(address []byte) error {
	const gidSize, addressSize = 16, 32
	if len(address) != addressSize || !bytes.HasPrefix(address, []byte{0xfe, 0x80}) {
		return fmt.Errorf("efaemu: %x is not an EFA address", address)
	}
	device, number := int(address[gidSize-1])%MaxDevices, int(binary.NativeEndian.Uint16(address[gidSize:]))
	if err := within("the address's queue pair", number, 0, maxEndpoints-1); err != nil {
		return err
	}
	return h.write(lostOffset+device*maxEndpoints+number, []byte{1})
}

func (h Host) setCondition(index int, c condition) error {
	if err := within("the device index", index, 0, MaxDevices-1); err != nil {
		return err
	}
	return h.write(index*recordSize, binary.NativeEndian.AppendUint64(nil, uint64(c)))
}

func (h Host) write(offset int, value []byte) error {
	file, err := os.OpenFile(h.controlFile, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		_, err = file.WriteAt(value, int64(offset))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("efaemu: control a host: %w", err)
	}
	return nil
}

// Counters returns the counters of each device, by index. There are none until
// the process has looked for devices.
func (h Host) Counters() ([]Counters, error) {
	data, err := os.ReadFile(h.controlFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("efaemu: read counters: %w", err)
	}
	var devices []Counters
	for len(devices) < MaxDevices && len(data) >= recordSize {
		var record deviceRecord
		if _, err := binary.Decode(data, binary.NativeEndian, &record); err != nil {
			return nil, fmt.Errorf("efaemu: read counters: %w", err)
		}
		if record.Present == 0 {
			break
		}
		var counters Counters
		for i, field := range counters.fields() {
			*field = record.Counters[i]
		}
		devices = append(devices, counters)
		data = data[recordSize:]
	}
	return devices, nil
}

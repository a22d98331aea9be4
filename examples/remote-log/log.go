package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/sdk"
)

// The file starts with two words, in one disk sector. A new file, all zeros, is
// an empty log.
const (
	usedAt     = 0 // the bytes that writers have taken after the header
	newestAt   = 8 // the offset of the newest record, or 0
	headerSize = 16
)

// A record is the offset of the one before it, its length, and its bytes.
const recordHeader = 16

var errFull = errors.New("the log is full")

// remoteLog is a log in another node's file. Any number of writers may share it.
type remoteLog struct{ file *sdk.Remote }

// append returns nil once the record is on the owner's disk. A record is durable
// before anything points to it, so a crash of either side at any moment wastes
// some space at worst.
func (l remoteLog) append(ctx context.Context, data []byte) error {
	record := append(make([]byte, recordHeader), data...)
	binary.LittleEndian.PutUint64(record[8:], uint64(len(data)))
	size := int64(len(record))
	used, err := l.file.Word64(usedAt).Add(ctx, uint64(size))
	if err != nil {
		return err
	}
	at := headerSize + int64(used)
	if at+size > l.file.Len() {
		return errFull
	}

	newest := l.file.Word64(newestAt)
	previous, err := newest.Load(ctx)
	if err != nil {
		return err
	}
	for {
		binary.LittleEndian.PutUint64(record, previous)
		if err := l.file.Write(ctx, sdk.Bytes(record), at); err != nil {
			return err
		}
		if err := l.file.Flush(ctx, at, size); err != nil {
			return err
		}
		found, err := newest.CompareAndSwap(ctx, previous, uint64(at))
		if err != nil {
			return err
		}
		if found == previous {
			return l.file.Flush(ctx, 0, headerSize)
		}
		// Another writer came first, so only the link has to change.
		previous, record = found, record[:8]
	}
}

// records returns the log, oldest first.
func (l remoteLog) records(ctx context.Context) ([]string, error) {
	at, err := l.file.Word64(newestAt).Load(ctx)
	if err != nil {
		return nil, err
	}
	var records []string
	for left := uint64(l.file.Len()); at != 0; {
		var header [recordHeader]byte
		if err := l.file.Read(ctx, sdk.Bytes(header[:]), int64(at)); err != nil {
			return nil, err
		}
		size := binary.LittleEndian.Uint64(header[8:])
		if left < recordHeader || size > left-recordHeader {
			return nil, fmt.Errorf("the record at %d is damaged", at)
		}
		data := make([]byte, size)
		if err := l.file.Read(ctx, sdk.Bytes(data), int64(at)+recordHeader); err != nil {
			return nil, err
		}
		records, left = append(records, string(data)), left-recordHeader-size
		at = binary.LittleEndian.Uint64(header[:])
	}
	slices.Reverse(records)
	return records, nil
}

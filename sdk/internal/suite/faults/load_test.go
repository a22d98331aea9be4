//go:build linux

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// load is transfers that a child repeats on the window that it has attached.
type load struct {
	Write bool
	// Each of Lanes goroutines moves Size bytes at the window's start: once, and then until For has passed.
	Lanes, Size int
	For         time.Duration
	// Echo has one more goroutine time small messages meanwhile.
	Echo bool
}

// toll is what a load came to.
type toll struct {
	Bytes      int64
	Began, End time.Time
	Trips      []time.Duration // in order of length
}

// run checks what it reads, which must be floodByte throughout.
func (l load) run(node *sdk.Node, c client) (t toll, err error) {
	regions, failures := make([]*sdk.Region, l.Lanes), make([]error, l.Lanes+1)
	for i := range regions {
		if regions[i], err = node.Alloc(l.Size); err != nil {
			return t, err
		}
		defer regions[i].Close()
		if fill(regions[i].Bytes(), floodByte); !l.Write {
			clear(regions[i].Bytes())
		}
	}
	transfer := c.remote.Read
	if l.Write {
		transfer = c.remote.Write
	}
	ctx, stop := context.WithCancel(context.Background())
	var moved atomic.Int64
	var lanes, echoing sync.WaitGroup
	t.Began = time.Now()
	for i, region := range regions {
		lanes.Go(func() {
			for first := true; failures[i] == nil && (first || time.Since(t.Began) < l.For); first = false {
				failures[i] = transfer(context.Background(), region.All(), 0)
				moved.Add(int64(l.Size))
			}
		})
	}
	if l.Echo {
		echoing.Go(func() { t.Trips, failures[l.Lanes] = timeEchoes(ctx, c) })
	}
	lanes.Wait()
	t.End, t.Bytes = time.Now(), moved.Load()
	stop()
	echoing.Wait()
	for i, region := range regions {
		if wrong := l.Size - bytes.Count(region.Bytes(), []byte{floodByte}); wrong > 0 && failures[i] == nil {
			failures[i] = fmt.Errorf("%d wrong bytes were read", wrong)
		}
	}
	return t, errors.Join(failures...)
}

func timeEchoes(until context.Context, c client) (trips []time.Duration, err error) {
	ctx, buffer := context.Background(), make([]byte, 64)
	for ; err == nil && until.Err() == nil; time.Sleep(3 * time.Millisecond) {
		began := time.Now()
		if err = c.Send(ctx, echoTag, buffer); err == nil {
			_, err = c.Recv(ctx, replyTag, buffer)
		}
		trips = append(trips, time.Since(began))
	}
	slices.Sort(trips)
	return trips, err
}

// exposeFilled returns the token of a new window of floodByte.
func exposeFilled(node *sdk.Node, size int) (sdk.Token, error) {
	region, err := node.Alloc(size)
	if err != nil {
		return sdk.Token{}, err
	}
	fill(region.Bytes(), floodByte)
	window, err := region.Expose(0, size, sdk.ReadWrite)
	if err != nil {
		return sdk.Token{}, err
	}
	return window.Token(), nil
}

package hostnet

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"time"
)

const (
	// headStart is how long a port may take before the next is tried beside it, as in RFC 8305.
	headStart = 250 * time.Millisecond
	// longestStart is the time within which all are tried, however many there are.
	longestStart = 3 * time.Second
)

// Race tries ports in order, and returns what the first that works gave. Later
// successes are closed. The context of try ends when Race returns.
func Race[T io.Closer](ctx context.Context, ports []netip.AddrPort, try func(context.Context, netip.AddrPort) (T, error)) (none T, err error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, returned := make(chan result), make(chan struct{})
	defer close(returned)
	pause := min(headStart, longestStart/time.Duration(max(len(ports), 1)))

	failures := []error{}
	for started := 0; len(failures) < len(ports); {
		var next <-chan time.Time
		if started < len(ports) {
			go func(port netip.AddrPort) {
				value, err := try(ctx, port)
				select {
				case results <- result{value, err}:
				case <-returned:
					if err == nil {
						_ = value.Close()
					}
				}
			}(ports[started])
			started, next = started+1, time.After(pause)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.value, nil
			}
			failures = append(failures, r.err)
		case <-next:
		}
	}
	if len(failures) == 0 {
		return none, errors.New("this host has no interface that leads there")
	}
	return none, errors.Join(failures...)
}

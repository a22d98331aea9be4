package ofi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// operandForm is how a provider takes the operands of an atomic.
type operandForm uint8

const (
	byReference operandForm = iota
	// byValue takes the pointer to an operand for the operand, as verbs does in libfabric before 2.2.
	byValue
)

const selfTestLimit = 5 * time.Second

// operandForms has the devices, by domain, that have passed the test in this process.
var operandForms sync.Map

// verifyAtomics withdraws the device's atomics unless they prove right on a connection to itself.
// A release number cannot tell, since distributions patch, and some devices answer in big-endian.
func (d *Device) verifyAtomics() {
	if form, passed := operandForms.Load(d.limits.Domain); passed {
		d.operands = form.(operandForm)
		return
	}
	// Another device runs the test, so that no peer meets it and nothing of it completes later.
	form, err := selfTest(d.provider, Source{Domain: d.limits.Domain, Addr: netip.AddrPortFrom(d.limits.Addr, 0)})
	if err != nil {
		d.capabilities.NativeAtomics, d.capabilities.AtomicsFault = nil, err
		return
	}
	d.operands = form
	operandForms.Store(d.limits.Domain, form)
}

func selfTest(provider config.Provider, source Source) (form operandForm, err error) {
	page, err := unix.Mmap(-1, 0, 64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, unix.Munmap(page)) }()
	d, err := openDevice(provider, config.EndpointMsg, source)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	r, err := d.Register(page, device.Origin|device.Target|device.RemoteRead|device.RemoteWrite)
	if err != nil {
		return 0, err
	}
	deadline := time.Now().Add(selfTestLimit)
	link, err := d.connectToSelf(deadline)
	if err != nil {
		return 0, fmt.Errorf("connect the device to itself: %w", err)
	}
	const wordAt = 32
	words := (*device.AtomicWords)(page)
	return judgeAtomics(page[wordAt:], uint64(addressOf(&page[device.OperandAt])),
		func(form operandForm, op device.AtomicOp, operand, expected uint64) (uint64, error) {
			d.operands = form
			words.Prepare(operand, expected)
			err := d.complete(device.Post{
				Verb: device.FetchAtomic, Atomic: device.Atomic{Op: op, Width: 8}, Link: link,
				Local: words[:], Desc: r.Desc, Address: r.Base + wordAt, Key: r.Key,
			}, deadline)
			return words.Result(), err
		})
}

// atomicCall does one operation on the word under test, and returns what it fetched.
type atomicCall func(form operandForm, op device.AtomicOp, operand, expected uint64) (uint64, error)

// judgeAtomics finds the form of operands, and checks that the device agrees with the CPU.
// pointer is the address that do passes for an operand by reference.
func judgeAtomics(word []byte, pointer uint64, do atomicCall) (form operandForm, err error) {
	// No byte repeats, and the sum carries, so a wrong byte order shows in what is fetched or stored.
	const first, addend, second = 0x01020304050607f8, 0x1020304050607080, 0x8899aabbccddeeff
	check := func(what string, op device.AtomicOp, operand, expected, want uint64) error {
		binary.LittleEndian.PutUint64(word, first)
		fetched, err := do(form, op, operand, expected)
		if stored := binary.LittleEndian.Uint64(word); err == nil && (fetched != first || stored != want) {
			return fmt.Errorf("%s on %#x fetched %#x and left %#x, not %#x", what, uint64(first), fetched, stored, want)
		}
		return err
	}
	// A pointer is safe to pass in either form.
	if err = check("an addition", device.Add, addend, 0, first+addend); err != nil {
		if binary.LittleEndian.Uint64(word) != first+pointer {
			return 0, err
		}
		form = byValue
		err = check("an addition", device.Add, addend, 0, first+addend)
	}
	if err == nil {
		err = check("a compare-and-swap", device.CompareAndSwap, second, first, second)
	}
	if err == nil {
		err = check("a load", device.Load, 0, 0, first)
	}
	return form, err
}

// await calls step until it is done, and sleeps while the device has nothing.
func (d *Device) await(deadline time.Time, step func() (done bool, err error)) error {
	for {
		if done, err := step(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return errors.New("the device did not answer in time")
		}
		if d.CanSleep() {
			d.Wait(time.Millisecond)
		}
	}
}

// connectToSelf returns the dialling end of a connection from the device to itself.
func (d *Device) connectToSelf(deadline time.Time) (device.Link, error) {
	hello := binary.LittleEndian.AppendUint64(nil, wire.Random())
	link, err := d.OpenLink(d.name, hello)
	if err != nil {
		return nil, err
	}
	connected := 0
	return link, d.await(deadline, func() (bool, error) {
		switch event, _ := d.NextEvent(); {
		case event.Err != nil:
			return false, event.Err
		case event.Link != nil:
			connected++
		case event.Request == nil:
		case bytes.HasPrefix(event.Request.Hello(), hello):
			_, err := event.Request.Accept()
			return false, err
		default:
			event.Request.Reject()
		}
		return connected == 2, nil
	})
}

// complete runs the only post of a device to its end.
func (d *Device) complete(post device.Post, deadline time.Time) error {
	posts := []device.Post{post}
	return d.await(deadline, func() (bool, error) {
		completions := d.Run(posts, false)
		if len(posts) > 0 && posts[0].Err != nil {
			return false, posts[0].Err
		}
		if posts = nil; len(completions) == 0 {
			return false, nil
		}
		return true, completions[0].Err
	})
}

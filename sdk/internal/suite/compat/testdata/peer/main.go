// Peer serves a window and echoes messages, and runs every kind of operation on
// another copy of itself when it is told to. It uses only the released API.
//
// Its arguments are a configuration in JSON and a file to map. It prints its card,
// and then answers each line of its input with "ok" or an error:
//
//	dial CARD, add CARD   connect, and have the other side learn of it
//	exercise CARD         work on that connection, whichever side made it
//	mirror CARD           copy the first half of its window to the second, and say how that went
//	shutdown              send two last messages, and end it
//	left                  receive those, and wait for the end
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

const (
	helloTag sdk.Tag = iota + 1
	echoTag
	replyTag
	floodTag
	drainTag
	lendTag
	revokeTag
	lastTag

	windowSize = 8 << 20
	large      = 3<<20 + 5
	notice     = 7
	// floodCount is above the credit, so that the sender must be given more.
	credit, floodCount = 16, 100
)

var secret = sdk.WithSecret([]byte("sixteen bytes or more"))

type card struct {
	Listen  string
	Address sdk.Address `json:",omitzero"`
	Token   sdk.Token
}

type process struct {
	ctx    context.Context
	node   *sdk.Node
	window *sdk.Window
	met    chan *sdk.Peer
	peer   *sdk.Peer
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var cfg config.Config
	check(json.Unmarshal([]byte(os.Args[1]), &cfg))
	p := &process{ctx: ctx, node: must(sdk.Open(ctx, cfg, sdk.WithCredit(credit, 1<<20))), met: make(chan *sdk.Peer, 1)}
	p.window = must(must(p.node.MapFile(must(os.Create(os.Args[2])), windowSize)).Expose(0, windowSize, sdk.ReadWrite))
	own := card{Listen: must(p.node.Listen("127.0.0.1:0", secret)).Addr().String(), Token: p.window.Token()}
	if cfg.Endpoint != config.EndpointMsg {
		own.Address = must(p.node.Address())
	}
	p.serve()
	fmt.Printf("%s\n", must(json.Marshal(own)))
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		p.obey(input.Text())
		fmt.Println("ok")
	}
	check(p.node.Close())
}

func (p *process) obey(line string) {
	verb, rest, _ := strings.Cut(line, " ")
	var other card
	if rest != "" {
		check(json.Unmarshal([]byte(rest), &other))
	}
	switch verb {
	case "dial":
		p.greet(must(p.node.Dial(p.ctx, other.Listen, secret)))
	case "add":
		p.greet(must(p.node.AddPeer(p.ctx, other.Address)))
	case "exercise":
		p.peer = <-p.met
		p.messages()
		remote := must(p.peer.Attach(p.ctx, other.Token))
		p.transfers(remote)
		p.atomics(remote)
		if today, ok := any(remote).(interface{ Detach() }); ok { // a released owner must not hear of it
			today.Detach()
			check(must(p.peer.Attach(p.ctx, other.Token)).Read(p.ctx, sdk.Bytes(make([]byte, 8)), 0))
		}
		p.revocation()
	case "mirror":
		fmt.Println("mirrored", p.mirror(<-p.met, other.Token))
	case "shutdown":
		check(p.peer.Send(p.ctx, lastTag, make([]byte, large)))
		check(p.peer.Send(p.ctx, lastTag, []byte("bye")))
		check(p.peer.Shutdown(p.ctx))
	case "left":
		same(make([]byte, large), must(p.peer.RecvPooled(p.ctx, lastTag)).Data)
		same([]byte("bye"), must(p.peer.RecvPooled(p.ctx, lastTag)).Data)
		<-p.peer.Done()
		fails(p.peer.Err(), sdk.ErrPeerLeft)
	default:
		panic("unknown order " + verb)
	}
}

func (p *process) greet(peer *sdk.Peer) {
	check(peer.Send(p.ctx, helloTag, nil))
	p.met <- peer
}

func (p *process) serve() {
	on := func(tag sdk.Tag, handle func(sdk.Message)) {
		go func() {
			for m, err := p.node.RecvPooled(p.ctx, tag); err == nil; m, err = p.node.RecvPooled(p.ctx, tag) {
				handle(m)
			}
		}()
	}
	reply := func(m sdk.Message, data []byte) { check(m.From.Send(p.ctx, replyTag, data)) }
	on(helloTag, func(m sdk.Message) { p.met <- m.From })
	on(echoTag, func(m sdk.Message) { reply(m, m.Data) })
	on(drainTag, func(m sdk.Message) {
		for i := range floodCount {
			same(floodMessage(i), must(m.From.RecvPooled(p.ctx, floodTag)).Data)
		}
		reply(m, nil)
	})
	on(lendTag, func(m sdk.Message) {
		check(p.window.Wait(p.ctx, notice, 1))
		region := must(p.node.Alloc(64))
		reply(m, must(must(region.Expose(0, 64, sdk.ReadOnly)).Token().MarshalBinary()))
		must(m.From.Recv(p.ctx, revokeTag, nil))
		check(region.Close())
		reply(m, nil)
	})
}

// floodMessage mixes small messages and large ones, which must be priced alike on both sides.
func floodMessage(i int) []byte {
	return bytes.Repeat([]byte{byte(i)}, []int{8, 40 << 10, 300 << 10}[i%3])
}

func (p *process) reply() []byte { return must(p.peer.RecvPooled(p.ctx, replyTag)).Data }

func (p *process) messages() {
	for _, size := range []int{0, 1, 5000, 64 << 10, 64<<10 + 1, large} {
		sent, into := noise(size), must(p.node.Alloc(size))
		check(p.peer.Send(p.ctx, echoTag, sent))
		same(sent, must(p.peer.RecvSpan(p.ctx, replyTag, into.All())).Data)
		check(p.peer.SendSpan(p.ctx, echoTag, into.All()))
		same(sent, p.reply())
		check(into.Close())
	}

	// The last message passes the flood, which has used up the credit.
	queue := p.node.NewQueue(floodCount + 1)
	defer queue.Close()
	for i := range floodCount {
		must(queue.Submit(p.ctx, p.peer.SendOp(0, floodTag, sdk.Bytes(floodMessage(i)))))
	}
	must(queue.Submit(p.ctx, p.peer.SendOp(0, drainTag, sdk.Span{})))
	p.reply()
	for done := make([]sdk.Completion, 1); queue.Pending() > 0; check(done[0].Err) {
		must(queue.Wait(p.ctx, done))
	}
}

func (p *process) transfers(remote *sdk.Remote) {
	want := noise(large)
	from, into, plain := must(p.node.Register(want)), must(p.node.Alloc(large)), make([]byte, large)
	var crc sdk.CRC
	check(remote.Write(p.ctx, from.All(), 64, sdk.ComputeCRC(&crc), sdk.Notify(notice)))
	check(remote.Flush(p.ctx, 0, windowSize))
	check(remote.Read(p.ctx, into.All(), 64, sdk.ExpectCRC(crc)))
	check(remote.Read(p.ctx, sdk.Bytes(plain), 64))
	same(want, into.Bytes())
	same(want, plain)

	pages, got := []sdk.Page{{Local: 0, Remote: 6 << 20, Len: 4096}, {Local: 4096, Remote: 5 << 20, Len: 100}}, make([]byte, 4196)
	check(remote.WritePages(p.ctx, sdk.Bytes(want), pages))
	check(remote.ReadPages(p.ctx, sdk.Bytes(got), pages))
	same(want[:len(got)], got)
	check(errors.Join(from.Close(), into.Close()))
}

func (p *process) mirror(owner *sdk.Peer, token sdk.Token) error {
	remote, err := owner.Attach(p.ctx, token)
	if err != nil {
		return err
	}
	half := sdk.Bytes(make([]byte, remote.Len()/2))
	_, err = remote.Word64(0).Load(p.ctx)
	fails(err, errors.ErrUnsupported) // it is a GPU's
	return errors.Join(remote.Read(p.ctx, half, 0), remote.Write(p.ctx, half, remote.Len()/2, sdk.Notify(notice)))
}

func (p *process) atomics(remote *sdk.Remote) {
	word := remote.Word64(0)
	must(word.Swap(p.ctx, 40))
	got := []uint64{
		must(word.Add(p.ctx, 2)), must(word.CompareAndSwap(p.ctx, 42, 0xff)), must(word.And(p.ctx, 0x0f)), must(word.Or(p.ctx, 0x30)),
		must(word.Xor(p.ctx, 1)), must(word.MaskedSwap(p.ctx, 0x100, 0xf00)), must(word.MaskedCompareAndSwap(p.ctx, 0xe, 0xf, 0, 0xf0)),
		uint64(must(remote.Word32(0).Load(p.ctx))),
	}
	same(fmt.Append(nil, []uint64{40, 42, 0xff, 0x0f, 0x3f, 0x3e, 0x13e, 0x10e}), fmt.Append(nil, got))
}

func (p *process) revocation() {
	check(p.peer.Send(p.ctx, lendTag, nil))
	var token sdk.Token
	check(token.UnmarshalBinary(p.reply()))
	remote := must(p.peer.Attach(p.ctx, token))
	check(remote.Read(p.ctx, sdk.Bytes(make([]byte, 64)), 0))
	fails(remote.Write(p.ctx, sdk.Bytes([]byte{1}), 0), sdk.ErrReadOnly)
	check(p.peer.Send(p.ctx, revokeTag, nil))
	p.reply()
	fails(remote.Read(p.ctx, sdk.Bytes(make([]byte, 64)), 0), sdk.ErrRevoked)
}

func noise(size int) []byte {
	data := make([]byte, size)
	must(rand.Read(data))
	return data
}

func same(want, got []byte) {
	if !bytes.Equal(want, got) {
		panic(fmt.Sprintf("got %.64q (%d bytes), want %.64q (%d)", got, len(got), want, len(want)))
	}
}

func fails(err, cause error) {
	if !errors.Is(err, cause) {
		panic(fmt.Sprintf("got %v, want %v", err, cause))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

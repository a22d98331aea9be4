// Kv-cache moves a prompt's attention cache from a prefill node to a decode node,
// as disaggregated inference servers do.
//
// Each keeps its cache in fixed-size pages, and a prompt's pages are scattered
// differently on each. The decoder says which of its pages to fill. The prefiller
// writes one list of pages for each layer, while it computes the next, and the
// decoder waits on a counter: nothing is copied or received page by page.
//
// With WEFT_GPU_MEMORY=cuda, both caches are on GPU 0.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/examples/internal/demo"
	"github.com/weft-fabric/weft/sdk"
)

const (
	layers        = 8
	pagesPerLayer = 32
	pageSize      = 32 << 10
	cacheSize     = layers * pagesPerLayer * pageSize

	tagRequest sdk.Tag = 1
)

// request asks for a prompt's cache.
type request struct {
	ID    sdk.Notice // counts this request's writes, among others to the same window
	Cache sdk.Token
	Pages []int // where the decoder wants it, in each layer
}

func offset(layer, page int) int { return (layer*pagesPerLayer + page) * pageSize }

// attention stands in for the model: it gives the nth page of a prompt in a layer.
func attention(layer, n int) []byte {
	return bytes.Repeat([]byte{byte(layer + 1), byte(n + 1)}, pageSize/2)
}

func allocCache(node *sdk.Node) (*sdk.Region, error) {
	if cfg, _ := config.FromEnv(); cfg.GPUMemory == config.CUDA {
		return node.AllocGPU(0, cacheSize)
	}
	return node.Alloc(cacheSize)
}

func main() {
	demo.Main(func(ctx context.Context, decoder, prefiller *sdk.Node) error {
		toPrefiller, _, err := demo.Connect(ctx, decoder, prefiller)
		if err != nil {
			return err
		}
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return prefill(ctx, prefiller) })
		group.Go(func() error { return decode(ctx, decoder, toPrefiller) })
		return group.Wait()
	})
}

func decode(ctx context.Context, node *sdk.Node, prefiller *sdk.Peer) error {
	cache, err := allocCache(node)
	if err != nil {
		return err
	}
	defer cache.Close()
	window, err := cache.Expose(0, cacheSize, sdk.ReadWrite)
	if err != nil {
		return err
	}
	r := request{ID: 1, Cache: window.Token(), Pages: []int{17, 3, 30, 4, 11}}
	message, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := prefiller.Send(ctx, tagRequest, message); err != nil {
		return err
	}

	// A window does not know who will write to it, so it cannot tell that they died.
	ctx, cancel := prefiller.Context(ctx)
	defer cancel()
	if err := window.Wait(ctx, r.ID, layers); err != nil {
		return err
	}

	got := make([]byte, pageSize)
	for layer := range layers {
		for n, page := range r.Pages {
			if _, err := cache.ReadAt(got, int64(offset(layer, page))); err != nil {
				return err
			}
			if !bytes.Equal(got, attention(layer, n)) {
				return fmt.Errorf("page %d of layer %d is wrong", page, layer)
			}
		}
	}
	fmt.Printf("%d pages in each of %d layers are in place\n", len(r.Pages), layers)
	if memory, ok := cache.GPU(); ok {
		fmt.Printf("they are on GPU %d\n", memory.Ordinal)
	}
	return nil
}

func prefill(ctx context.Context, node *sdk.Node) error {
	cache, err := allocCache(node)
	if err != nil {
		return err
	}
	defer cache.Close()
	message, err := node.RecvPooled(ctx, tagRequest)
	if err != nil {
		return err
	}
	defer message.Release()
	var r request
	if err := json.Unmarshal(message.Data, &r); err != nil {
		return err
	}
	if len(r.Pages) > pagesPerLayer {
		return fmt.Errorf("a prompt of %d pages does not fit in %d", len(r.Pages), pagesPerLayer)
	}
	remote, err := message.From.Attach(ctx, r.Cache)
	if err != nil {
		return err
	}

	queue := node.NewQueue(layers)
	defer queue.Close()
	for layer := range layers {
		var pages []sdk.Page
		for n, page := range r.Pages {
			if _, err := cache.WriteAt(attention(layer, n), int64(offset(layer, n))); err != nil {
				return err
			}
			pages = append(pages, sdk.Page{Local: offset(layer, n), Remote: int64(offset(layer, page)), Len: pageSize})
		}
		if _, err := queue.Submit(ctx, remote.WritePagesOp(sdk.OpID(layer), cache.All(), pages, sdk.Notify(r.ID))); err != nil {
			return err
		}
	}
	var done [1]sdk.Completion
	for range layers {
		if _, err := queue.Wait(ctx, done[:]); err != nil {
			return err
		}
		if done[0].Err != nil {
			return fmt.Errorf("layer %d: %w", done[0].ID, done[0].Err)
		}
	}
	return nil
}

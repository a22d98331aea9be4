package checksum

import (
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOfIsCastagnoli(t *testing.T) {
	assert.Equal(t, uint32(0xe3069283), Of([]byte("123456789")))
}

// cut returns random bytes, and jobs for chunks of them, some empty, in a random order.
func cut(seed byte) (whole []byte, jobs []Job[int]) {
	source := rand.NewChaCha8([32]byte{seed})
	random := rand.New(source)
	whole = make([]byte, random.IntN(1<<(seed%21)))
	_, _ = source.Read(whole)
	for rest := whole; len(rest) > 0; {
		size := min(random.IntN(len(whole)/8+2), len(rest))
		jobs, rest = append(jobs, Job[int]{Data: rest[:size], Following: len(rest) - size}), rest[size:]
	}
	random.Shuffle(len(jobs), func(i, j int) { jobs[i], jobs[j] = jobs[j], jobs[i] })
	return whole, jobs
}

func TestSharesAddUpToTheWhole(t *testing.T) {
	for seed := range byte(200) {
		whole, jobs := cut(seed)
		var sum uint32
		for _, job := range jobs {
			sum ^= Share(job.Data, job.Following)
		}
		require.Equal(t, Of(whole), sum, "seed %d", seed)
	}
}

func TestSharesReachPastFourGiB(t *testing.T) {
	const blocks = 4<<10 + 1
	chunk, block := []byte("the first chunk"), make([]byte, 1<<20)
	want, sum := Of(chunk), Share(chunk, blocks*len(block))
	for i := range blocks {
		want = crc32.Update(want, table, block)
		sum ^= Share(block, (blocks-1-i)*len(block))
	}
	assert.Equal(t, want, sum)
}

func TestThePoolFinishesEveryJobBeforeItCloses(t *testing.T) {
	for _, limit := range []int{1, 4} {
		var mu sync.Mutex
		sums, wants := make([]uint32, 20), make([]uint32, 20)
		pool := NewPool(func(transfer int, share uint32) {
			mu.Lock()
			defer mu.Unlock()
			sums[transfer] ^= share
		})
		pool.SetLimit(limit)
		var adders sync.WaitGroup
		for transfer := range sums {
			adders.Go(func() {
				whole, jobs := cut(byte(transfer))
				wants[transfer] = Of(whole)
				for i := range jobs {
					jobs[i].Value = transfer
					pool.Add(&jobs[i], 0)
				}
			})
		}
		adders.Wait()
		pool.Close()
		assert.Equal(t, wants, sums)
		assert.LessOrEqual(t, pool.started, limit)
	}
}

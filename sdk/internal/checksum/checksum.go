// Package checksum computes CRC-32C over the chunks of a transfer, in any
// order and on goroutines of its own. It only reads the memory that a job names.
package checksum

import (
	"hash/crc32"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/list"
)

var table = crc32.MakeTable(crc32.Castagnoli)

// Of returns the CRC-32C of data.
func Of(data []byte) uint32 { return crc32.Checksum(data, table) }

// Share returns what a chunk adds to the CRC of a whole in which following
// more bytes come after it. A CRC is linear, so the shares of all chunks,
// combined with exclusive or, are the CRC of the whole.
func Share(chunk []byte, following int) uint32 {
	crc := Of(chunk)
	for bit := 0; following != 0; bit, following = bit+1, following>>1 {
		if following&1 != 0 {
			crc = multiply(crc, byteShifts[bit])
		}
	}
	return crc
}

// byteShifts[i] is x^(8·2^i) modulo the polynomial: the factor that moves a
// CRC past 2^i bytes. The top bit is the coefficient of x^0.
var byteShifts = func() (shifts [63]uint32) {
	shifts[0] = 1 << (31 - 8)
	for i := 1; i < len(shifts); i++ {
		shifts[i] = multiply(shifts[i-1], shifts[i-1])
	}
	return shifts
}()

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}

// Job asks for the Share of one chunk. Its owner embeds it.
type Job[T any] struct {
	Data      []byte
	Following int
	Value     T
	// Guard, unless nil, runs the code that reads Data.
	Guard Guard
	link  list.Link[*Job[T]]
}

// Guard keeps a fault in memory from ending the process. The share then means nothing.
type Guard interface{ Touch(access func()) error }

func (j *Job[T]) share() uint32 {
	if j.Guard == nil {
		return Share(j.Data, j.Following)
	}
	var share uint32
	_ = j.Guard.Touch(func() { share = Share(j.Data, j.Following) }) // the guard remembers it
	return share
}

// Pool runs jobs on goroutines that it starts as they are needed.
type Pool[T any] struct {
	done    func(value T, share uint32)
	waiting atomic.Int32 // the length of jobs

	mu                   sync.Mutex
	work                 sync.Cond
	jobs                 list.List[*Job[T]]
	limit, started, idle int
	closed               bool
	running              sync.WaitGroup
}

// NewPool returns a pool of one goroutine at most, which calls done after
// each job with no lock held.
func NewPool[T any](done func(value T, share uint32)) *Pool[T] {
	p := &Pool[T]{done: done, limit: 1}
	p.work.L = &p.mu
	return p
}

// SetLimit sets how many goroutines the pool may start.
func (p *Pool[T]) SetLimit(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = n
}

// Add queues a job and never blocks. It must not be called after Close. No goroutine
// is woken unless more than slack jobs wait, so with any slack the caller must see to
// it that Help or Wake is called.
func (p *Pool[T]) Add(job *Job[T], slack int) {
	job.link.Value = job
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs.PushBack(&job.link)
	if p.waiting.Add(1); p.jobs.Len() > slack {
		p.wake()
	}
}

// Help runs a waiting job on the caller's goroutine, and reports whether there was one.
func (p *Pool[T]) Help() bool {
	if p.waiting.Load() == 0 {
		return false
	}
	p.mu.Lock()
	job := p.pop()
	if job != nil {
		p.running.Add(1)
		defer p.running.Done()
	}
	p.mu.Unlock()
	if job != nil {
		p.done(job.Value, job.share())
	}
	return job != nil
}

// Wake has the pool's own goroutines take the jobs that are waiting.
func (p *Pool[T]) Wake() {
	if p.waiting.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.wake()
	}
}

func (p *Pool[T]) pop() *Job[T] {
	job, ok := p.jobs.Pop()
	if ok {
		p.waiting.Add(-1)
	}
	return job
}

func (p *Pool[T]) wake() {
	if p.idle > 0 {
		p.idle--
		p.work.Signal()
	} else if p.started < p.limit && !p.closed {
		p.started++
		p.running.Go(p.run)
	}
}

func (p *Pool[T]) run() {
	for job := p.next(); job != nil; job = p.next() {
		p.done(job.Value, job.share())
	}
}

func (p *Pool[T]) next() *Job[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.jobs.Len() == 0 && !p.closed {
		p.idle++
		p.work.Wait()
	}
	return p.pop()
}

// Close finishes the queued jobs and ends the goroutines.
func (p *Pool[T]) Close() {
	p.mu.Lock()
	p.closed = true
	p.work.Broadcast()
	p.mu.Unlock()
	for p.Help() {
		continue
	}
	p.running.Wait()
}

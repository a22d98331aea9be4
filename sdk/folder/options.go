package folder

import (
	"log/slog"
	"sync"
	"time"
)

// Option changes how a folder is listed, sent or pulled. A nil one does nothing.
type Option func(*options)

type options struct {
	followLinks bool
	log         *slog.Logger
	progress    func(done, total int64)
}

func collect(given []Option) options {
	var o options
	for _, option := range given {
		if option != nil {
			option(&o)
		}
	}
	if o.log == nil {
		o.log = slog.New(slog.DiscardHandler)
	}
	return o
}

// WithLinksFollowed has [Open] list what each symbolic link leads to, even
// outside the folder, as a Hugging Face snapshot needs. Without it a link is
// copied as a link, and one that leads outside is an error.
func WithLinksFollowed() Option { return func(o *options) { o.followLinks = true } }

// WithLogger has the call log what does not fail it, such as a lost source or
// a socket that was left out. By default, or with nil, it is silent.
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.log = logger } }

// WithProgress has progress told how many of the folder's bytes are done:
// hashed by [Open], or else kept or moved. Calls do not overlap, and must be quick.
func WithProgress(progress func(done, total int64)) Option {
	return func(o *options) { o.progress = progress }
}

// Summary describes a copy that succeeded.
type Summary struct {
	// Files and Bytes count the folder's regular files, moved or not.
	Files int
	Bytes int64
	// Moved is the number of bytes that crossed the fabric.
	Moved int64
	// Elapsed is the time that the call took.
	Elapsed time.Duration
	// Sources has the share of each source that [Pull] was given, in order.
	Sources []Share
}

// Share is what one source did for a pull.
type Share struct {
	// Moved is the number of bytes that it supplied.
	Moved int64
	// Err is why the pull went on without it, if it did.
	Err error
}

// meter adds up the progress of several goroutines.
type meter struct {
	report func(done, total int64)
	total  int64

	mu   sync.Mutex
	done int64
}

func (m *meter) add(n int64) {
	if m.report != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.done += n
		m.report(min(m.done, m.total), m.total)
	}
}

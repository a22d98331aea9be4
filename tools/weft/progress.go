package main

import (
	"os"
	"sync"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/term"

	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

const (
	sizedBar  = `{{string . "stage"}}{{percent . "%3.0f%%"}} {{bar . "[" "=" ">" " " "]"}} {{counters .}}  {{speed . "%s/s" " "}}  {{with string . "note"}}{{.}}{{else}}{{rtime . "%s left" "%s" " "}}{{end}}`
	streamBar = `{{counters .}}  {{speed . "%s/s" " "}}  {{etime .}}`

	maxBarWidth = 100
)

// progressBar draws one line for a whole job on standard error, if that is a
// terminal. It appears with the first report.
type progressBar struct {
	stage string // what the job is doing, if not moving bytes

	mu      sync.Mutex
	enabled bool
	done    []int64 // by copy
	bar     *pb.ProgressBar
}

// newProgressBar returns the bar for a job that makes this many copies of the same bytes.
func newProgressBar(stage string, copies int) *progressBar {
	return &progressBar{stage: stage, enabled: interactive(), done: make([]int64, copies)}
}

// of returns the function through which one copy reports. size may be transfer.UnknownSize.
func (p *progressBar) of(index int) func(done, size int64) {
	return func(done, size int64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !p.enabled || size == 0 {
			return
		}
		if p.bar == nil {
			p.start(size)
		}
		p.bar.Add64(done - p.done[index])
		if p.done[index] = done; p.stage == "" && size > 0 && p.bar.Current() == p.bar.Total() {
			p.bar.Set("note", "syncing")
		}
	}
}

// ofStream is of for a transfer that knows its size beforehand.
func (p *progressBar) ofStream(index int, size int64) func(done int64) {
	report := p.of(index)
	report(0, size)
	return func(done int64) { report(done, size) }
}

func (p *progressBar) start(size int64) {
	layout := sizedBar
	if size == transfer.UnknownSize {
		layout = streamBar
	}
	p.bar = pb.New64(max(size, 0) * int64(len(p.done))).SetTemplateString(layout).SetWriter(os.Stderr)
	p.bar.Set(pb.Bytes, true).Set(pb.CleanOnFinish, true).Set("stage", p.stage)
	// The echo of Ctrl-C must not wrap the line, or the bar could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > len(" ^C") {
		p.bar.SetMaxWidth(min(width-len(" ^C"), maxBarWidth))
	}
	p.bar.Start().Write()
}

func (p *progressBar) erase() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.enabled && p.bar != nil {
		p.bar.Finish()
	}
	p.enabled = false
}

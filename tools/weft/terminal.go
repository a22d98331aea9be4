package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/cheggaaa/pb/v3"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// interactive reports whether standard error can redraw a line.
func interactive() bool {
	return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
}

// progressBar draws on standard error, if that is a terminal.
type progressBar struct{ bar *pb.ProgressBar }

const (
	fileBar   = `{{percent . "%3.0f%%"}} {{bar . "[" "=" ">" " " "]"}} {{counters .}}  {{speed . "%s/s" " "}}  {{with string . "note"}}{{.}}{{else}}{{rtime . "%s left" "%s" " "}}{{end}}`
	streamBar = `{{counters .}}  {{speed . "%s/s" " "}}  {{etime .}}`

	maxBarWidth = 100
)

func startProgressBar(size int64) progressBar {
	if !interactive() || size == 0 {
		return progressBar{}
	}
	layout := fileBar
	if size == transfer.UnknownSize {
		layout = streamBar
	}
	bar := pb.New64(max(size, 0)).SetTemplateString(layout).SetWriter(os.Stderr).Set(pb.Bytes, true).Set(pb.CleanOnFinish, true)
	// The echo of Ctrl-C must not wrap the line, or the bar could not be erased.
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > len(" ^C") {
		bar.SetMaxWidth(min(width-len(" ^C"), maxBarWidth))
	}
	return progressBar{bar.Start().Write()}
}

func (p progressBar) set(done int64) {
	if p.bar != nil && p.bar.SetCurrent(done).Total() == done {
		p.bar.Set("note", "syncing")
	}
}

func (p progressBar) erase() {
	if p.bar != nil {
		p.bar.Finish()
	}
}

// logWriter writes to standard error, over a progress bar if one is there.
type logWriter struct{ interactive bool }

func (w logWriter) Write(line []byte) (int, error) {
	if w.interactive {
		_, err := fmt.Fprintf(os.Stderr, "\r\x1b[K%s", line)
		return len(line), err
	}
	return os.Stderr.Write(line)
}

// printable escapes what could drive a terminal. Text from a peer is quoted
// where it is read; this covers what libraries pass on, such as a certificate's names.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// outcome is the line that send, recv, demo and doctor print of a transfer.
func outcome(s transfer.Summary, peer *sdk.Peer) string {
	size := fmt.Sprintf("%d bytes", s.Size)
	if s.Size >= humanize.KiByte {
		size += " (" + humanize.IBytes(uint64(s.Size)) + ")"
	}
	return fmt.Sprintf("%s over %s (%s) in %.2f s, %s/s, CRC-32C %08x", size, peer.Provider(), peer.Endpoint(),
		s.Elapsed.Seconds(), humanize.Bytes(uint64(float64(s.Size)/s.Elapsed.Seconds())), uint32(s.CRC))
}

package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"
)

// interactive reports whether standard error can redraw a line.
func interactive() bool {
	return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb"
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

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/folder"
	"github.com/weft-fabric/weft/tools/internal/child"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// listeningPrefix starts the first line of recv and serve, from which a script learns the port.
const listeningPrefix = child.Listening

// result is how a transfer with one peer ended, or a pull with all its sources.
// Its JSON is described in docs/cli.md, and only ever gains keys.
type result struct {
	Event string `json:"event"`
	Peer  string `json:"peer,omitempty"`
	Error string `json:"error,omitempty"`
	*totals

	err error
}

type totals struct {
	Files   int           `json:"files"`
	Bytes   int64         `json:"bytes"`
	Moved   int64         `json:"moved"`
	Seconds float64       `json:"seconds"`
	CRC     string        `json:"crc32c,omitempty"`
	Sources []sourceShare `json:"sources,omitempty"`

	fabric string // of a single file
}

type sourceShare struct {
	Peer  string `json:"peer"`
	Moved int64  `json:"moved"`
	Error string `json:"error,omitempty"`
}

func fileResult(peer *sdk.Peer, s transfer.Summary, err error) result {
	if err != nil {
		return result{err: err}
	}
	return result{totals: &totals{Files: 1, Bytes: s.Size, Moved: s.Size, Seconds: s.Elapsed.Seconds(),
		CRC: fmt.Sprintf("%08x", uint32(s.CRC)), fabric: fmt.Sprintf("%s (%s)", peer.Provider(), peer.Endpoint())}}
}

func folderResult(s folder.Summary, err error) result {
	if err != nil {
		return result{err: err}
	}
	return result{totals: &totals{Files: s.Files, Bytes: s.Bytes, Moved: s.Moved, Seconds: s.Elapsed.Seconds()}}
}

// String is what send, recv, serve, pull, demo and doctor print of a transfer.
func (t *totals) String() string {
	pace := fmt.Sprintf("in %.2f s, %s/s", t.Seconds, humanize.Bytes(uint64(float64(t.Moved)/t.Seconds)))
	if t.CRC != "" {
		return fmt.Sprintf("%s over %s %s, CRC-32C %s", sizeText(t.Bytes), t.fabric, pace, t.CRC)
	}
	files := "files"
	if t.Files == 1 {
		files = "file"
	}
	return fmt.Sprintf("%d %s of %s; moved %s %s", t.Files, files, sizeText(t.Bytes), sizeText(t.Moved), pace)
}

func sizeText(n int64) string {
	if n < humanize.KiByte {
		return fmt.Sprintf("%d bytes", n)
	}
	return fmt.Sprintf("%d bytes (%s)", n, humanize.IBytes(uint64(n)))
}

// reporter prints a command's results, as lines for people or as JSON for scripts.
type reporter struct {
	json bool
	// namePeers is for a command that has several.
	namePeers bool

	mu  sync.Mutex
	out io.Writer
}

func (r *reporter) addFlag(cmd *cobra.Command) {
	r.out = cmd.OutOrStdout()
	cmd.Flags().BoolVar(&r.json, "json", false, "print each result as a line of JSON")
}

func (r *reporter) listening(address net.Addr) {
	if r.json {
		_ = json.NewEncoder(r.out).Encode(map[string]string{"event": "listening", "address": address.String()})
	} else {
		fmt.Fprintf(r.out, "%s%s\n", listeningPrefix, address)
	}
}

// ended prints a result, and returns its error. People get that from the caller.
func (r *reporter) ended(event, peer string, res result) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if res.Event, res.Peer = event, peer; res.err != nil {
		res.Event, res.Error = "failed", res.err.Error()
	}
	switch {
	case r.json:
		_ = json.NewEncoder(r.out).Encode(res)
	case res.err != nil:
	case r.namePeers:
		fmt.Fprintf(r.out, "%s %s, to %s\n", event, res.totals, peer)
	default:
		fmt.Fprintln(r.out, event, res.totals)
	}
	if res.err != nil && r.namePeers {
		return fmt.Errorf("%s: %w", peer, res.err)
	}
	return res.err
}

// Package linkcheck is weft doctor between two hosts. For each provider that both have, and then for
// each of its links alone, the two open fresh nodes, and one runs every kind of operation against
// the other and checks every byte. They keep in step through a peer of its own, on tcp if they can,
// so that a fabric which does not work can still be reported.
package linkcheck

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
)

// protocol changes whenever two builds would no longer understand each other.
const protocol = "weft doctor 1"

const (
	tagNote sdk.Tag = iota + 1
	tagEcho
)

// maxNote has room for the findings of a host with dozens of devices.
const maxNote = 1 << 20

// step is what a note asks of the listening side, which answers each with a note of the same step.
type step string

const (
	stepGreet   step = "greet"   // exchange Host
	stepOpen    step = "open"    // open a node for Round, listen, and answer with Window and File
	stepFill    step = "fill"    // fill the window from Seed
	stepSum     step = "sum"     // answer with the CRC of the window
	stepSumFile step = "sumfile" // answer with that of the file, as read from the file system
	stepNotice  step = "notice"  // wait for a notice, and answer as for stepSum
	stepRevoke  step = "revoke"  // revoke the window
	stepClose   step = "close"   // close the round's node
	stepPrint   step = "print"   // add Finding to the report
	stepEnd     step = "end"
)

type note struct {
	Protocol string `json:"protocol"`
	Step     step   `json:"step"`
	Failure  string `json:"failure,omitempty"`

	Host    *Host     `json:"host,omitempty"`
	Round   round     `json:"round,omitzero"`
	Window  sdk.Token `json:"window,omitzero"`
	File    sdk.Token `json:"file,omitzero"`
	Seed    uint64    `json:"seed,omitempty"`
	CRC     sdk.CRC   `json:"crc,omitempty"`
	Finding finding   `json:"finding,omitzero"`
}

type finding struct {
	Verdict checkup.Verdict `json:"verdict"`
	Subject string          `json:"subject"`
	Text    string          `json:"text"`
	Fix     string          `json:"fix"`
}

func (f finding) addTo(report *checkup.Report) { report.Add(f.Verdict, f.Subject, f.Text, f.Fix) }

// round is one side's part in one pair of nodes.
type round struct {
	Provider config.Provider `json:"provider"`
	// Device is the only one to use, or empty for all.
	Device string `json:"device"`
	// Size is that of the window, and so of each transfer.
	Size int `json:"size"`
}

func (r round) configure(cfg config.Config) config.Config {
	if cfg.Providers = []config.Provider{r.Provider}; r.Device != "" {
		cfg.Interfaces = []string{r.Device}
	}
	return cfg
}

// conversation carries notes.
type conversation struct {
	peer   *sdk.Peer
	buffer []byte
}

func converse(peer *sdk.Peer) *conversation { return &conversation{peer, make([]byte, maxNote)} }

func (c *conversation) tell(ctx context.Context, n note) error {
	n.Protocol = protocol
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return c.peer.Send(ctx, tagNote, data)
}

var errStranger = fmt.Errorf("the other side does not speak %q; run the same release of weft doctor on both hosts", protocol)

func (c *conversation) hear(ctx context.Context) (note, error) {
	m, err := c.peer.Recv(ctx, tagNote, c.buffer, sdk.Mask(0))
	if err != nil {
		return note{}, err
	}
	return parseNote(c.buffer[:m.N])
}

func parseNote(data []byte) (n note, err error) {
	if json.Unmarshal(data, &n) != nil || n.Protocol != protocol {
		return note{}, errStranger
	}
	return n, nil
}

// ask returns the answer to a note. If it gives up, the answer may yet come, so the peer is closed.
func (c *conversation) ask(ctx context.Context, n note) (answer note, err error) {
	ctx, cancel := within(ctx, 2*stepLimit)
	defer cancel()
	if err = c.tell(ctx, n); err == nil {
		answer, err = c.hear(ctx)
	}
	switch {
	case err != nil:
		return note{}, errors.Join(err, c.peer.Close())
	case answer.Step != n.Step:
		return note{}, errStranger
	case answer.Failure != "":
		return answer, errors.New("on the listening host: " + answer.Failure)
	}
	return answer, nil
}

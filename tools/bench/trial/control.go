package trial

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// protocol changes whenever two builds would no longer do the same work.
const protocol = "weft bench 1"

// maxControlBytes bounds all that one side reads from the other. A trial takes about a dozen short notes.
const maxControlBytes = 1 << 20

// maxLead is more notes than a side ever tells without hearing one.
const maxLead = 4

// farewell is how long a side that has failed waits for the other to hang up.
const farewell = 2 * time.Second

// note is one step of the conversation that keeps the two sides in step.
type note struct {
	Protocol string `json:"protocol"`
	Plan     Plan   `json:"plan,omitzero"`
	Port     string `json:"port,omitempty"`
	Usage    usage  `json:"usage,omitzero"`
	Failure  string `json:"failure,omitempty"`
}

// control is the connection that carries the notes.
type control struct {
	conn  net.Conn
	notes chan note
	read  chan struct{} // closed once the other side has failed or gone
}

// remoteError is a failure that the other side reported.
type remoteError struct{ side, text string }

func (e *remoteError) Error() string { return e.side + " failed: " + e.text }

// openControl returns a context that ends when the other side fails or goes, so that nothing here outwaits it.
func openControl(ctx context.Context, conn net.Conn, other string) (context.Context, *control) {
	ctx, cancel := context.WithCancelCause(ctx)
	c := &control{conn: conn, notes: make(chan note, maxLead), read: make(chan struct{})}
	go func() {
		cancel(c.readNotes(other))
		close(c.read)
	}()
	return ctx, c
}

func (c *control) readNotes(other string) error {
	decoder := json.NewDecoder(io.LimitReader(c.conn, maxControlBytes))
	for {
		var n note
		err := decoder.Decode(&n)
		switch {
		case errors.As(err, new(*json.SyntaxError)), err == nil && n.Protocol != protocol:
			return fmt.Errorf("%s does not speak %q; run the same release of weft bench on both hosts", other, protocol)
		case err != nil:
			return fmt.Errorf("%s is gone: %w", other, err)
		case n.Failure != "":
			return &remoteError{other, n.Failure}
		}
		select {
		case c.notes <- n:
		default:
			return fmt.Errorf("%s is out of step", other)
		}
	}
}

func (c *control) tell(n note) error {
	n.Protocol = protocol
	return json.NewEncoder(c.conn).Encode(n)
}

func (c *control) hear(ctx context.Context) (note, error) {
	select {
	case n := <-c.notes:
		return n, nil
	case <-ctx.Done():
	}
	select {
	case n := <-c.notes: // The other side's last note comes just before it hangs up.
		return n, nil
	default:
		return note{}, context.Cause(ctx)
	}
}

// meet returns once both sides have called it, with the other's note.
func (c *control) meet(ctx context.Context, n note) (note, error) {
	if err := c.tell(n); err != nil {
		return note{}, err
	}
	return c.hear(ctx)
}

// fail tells the other side of a failure here, and returns its cause. Call it
// before closing anything, so that the other side hears why, not only that a link broke.
func (c *control) fail(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, ErrWrongData) {
		err = cause
	}
	if !errors.As(err, new(*remoteError)) {
		_ = c.tell(note{Failure: err.Error()}) // The other side may be gone.
		select {
		case <-c.read:
			if cause := context.Cause(ctx); errors.As(cause, new(*remoteError)) {
				err = errors.Join(err, cause)
			}
		case <-time.After(farewell):
		}
	}
	_ = c.conn.Close()
	return err
}

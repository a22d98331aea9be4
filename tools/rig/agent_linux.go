package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"
)

// Spec adds an argument that holds value as JSON, for the role's [ReadSpec].
func Spec[T any](value T) Option {
	return func(c *Child) { c.cmd.Args = append(c.cmd.Args, JSON(c.t, value)) }
}

// ReadSpec returns what the test gave to [Spec], which must be the role's first argument.
func ReadSpec[T any](p *Parent) (value T, err error) {
	if len(p.Args) == 0 {
		return value, errors.New("the test gave no rig.Spec")
	}
	return value, json.Unmarshal([]byte(p.Args[0]), &value)
}

// JSON encodes a value on one line, or fails the test.
func JSON[T any](t testing.TB, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatalf("encode a %T: %v", value, err)
	}
	return string(text)
}

// Agent is a child that calls [Serve]: it introduces itself with a card, and
// then answers each order in turn. All three cross the pipes as JSON.
type Agent[Card, Order, Answer any] struct {
	*Child
	Card Card
}

// Meet waits for the card of a child that calls [Serve] with the same types.
func Meet[Card, Order, Answer any](c *Child) *Agent[Card, Order, Answer] {
	c.t.Helper()
	return &Agent[Card, Order, Answer]{c, decodeLine[Card](c)}
}

// Tell gives an order, and does not wait.
func (a *Agent[Card, Order, Answer]) Tell(order Order) {
	a.t.Helper()
	a.Send("%s", JSON(a.t, order))
}

// Hear waits for the answer to the oldest order that has had none.
func (a *Agent[Card, Order, Answer]) Hear() Answer {
	a.t.Helper()
	return decodeLine[Answer](a.Child)
}

// Ask is Tell, then Hear.
func (a *Agent[Card, Order, Answer]) Ask(order Order) Answer {
	a.t.Helper()
	a.Tell(order)
	return a.Hear()
}

func decodeLine[T any](c *Child) (value T) {
	c.t.Helper()
	line := c.Line()
	if err := json.Unmarshal([]byte(line), &value); err != nil {
		c.t.Fatalf("%v wrote %q, which is no %T: %v", c, line, value, err)
	}
	return value
}

// Serve is a role's side of an [Agent]. It returns nil once the test has closed
// the child's input. An error from obey ends it, and so fails the test that waits for the answer.
func Serve[Card, Order, Answer any](p *Parent, card Card, obey func(Order) (Answer, error)) error {
	if err := sendJSON(p, card); err != nil {
		return err
	}
	for {
		line, err := p.Line()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var order Order
		if err := errors.Join(err, json.Unmarshal([]byte(line), &order)); err != nil {
			return err
		}
		answer, err := obey(order)
		if err == nil {
			err = sendJSON(p, answer)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
}

func sendJSON[T any](p *Parent, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		p.Send("%s", text)
	}
	return err
}

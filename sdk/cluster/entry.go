package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weft-fabric/weft/sdk"
)

// format goes up only with a change that older readers would get wrong. They
// ignore fields that they do not know.
const format = 1

// entry is the value of a member's key.
type entry struct {
	Format  int                  `json:"format"`
	Address sdk.Address          `json:"address"`
	Tokens  map[string]sdk.Token `json:"tokens,omitempty"`
}

// checkName refuses what JSON would alter, and what would reach into a cluster
// whose prefix lies under this one's.
func checkName(of, name string) error {
	if name == "" || strings.Contains(name, "/") || !utf8.ValidString(name) {
		return fmt.Errorf("cluster: %w: %q cannot name a %s; use UTF-8 text with no slash", sdk.ErrInvalid, name, of)
	}
	return nil
}

func encode(m Member) (string, error) {
	if err := checkName("member", m.Name); err != nil {
		return "", err
	}
	if m.Address == (sdk.Address{}) {
		return "", fmt.Errorf("cluster: %w: member %q has no address; get one from Node.Address", sdk.ErrInvalid, m.Name)
	}
	for name, token := range m.Tokens {
		if err := checkName("token", name); err != nil {
			return "", err
		}
		if token == (sdk.Token{}) {
			return "", fmt.Errorf("cluster: %w: token %q is empty; get one from Window.Token", sdk.ErrInvalid, name)
		}
	}
	value, err := json.Marshal(entry{Format: format, Address: m.Address, Tokens: m.Tokens})
	return string(value), err
}

func decode(name string, value []byte) (Member, error) {
	// The format comes first, since another may give the other fields any shape.
	var head struct {
		Format int `json:"format"`
	}
	var e entry
	err := json.Unmarshal(value, &head)
	if err == nil && head.Format != format {
		err = fmt.Errorf("it has format %d, and this release of Weft reads format %d", head.Format, format)
	}
	if err == nil {
		err = json.Unmarshal(value, &e)
	}
	m := Member{Name: name, Address: e.Address, Tokens: e.Tokens}
	if err == nil {
		_, err = encode(m)
	}
	if err != nil {
		return Member{}, fmt.Errorf("cluster: member %q: %w: %w", name, ErrFormat, err)
	}
	return m, nil
}

// Package matching pairs messages with receives by sender and tag. Posted
// holds receives that wait for a message, and Held holds messages that wait
// for a receive; each always yields the oldest match.
//
// Both look at the front of their queue first, and build a hash index only
// when that fails: a stream in order pays for no hashing, and a deep queue
// costs no more than a shallow one. Many distinct masks bring in a decision
// tree as well. The package does no locking.
package matching

// Source identifies a sender.
type Source uint64

const (
	// AnySource in a pattern matches every source that is not private.
	AnySource Source = 0
	// Private is set in a source that only a pattern naming it matches.
	Private Source = 1 << 63
)

// Tag labels a message. As a mask, its set bits are those that must agree.
type Tag uint64

// Exact is the mask that compares whole tags.
const Exact = ^Tag(0)

// glance is how many entries are tried in order before the index is used.
const glance = 4

// Pattern selects messages. Build it with NewPattern, so that equal patterns
// compare equal.
type Pattern struct {
	Source    Source
	Tag, Mask Tag
}

// NewPattern returns the pattern for messages of source whose tags agree with
// tag in the bits of mask.
func NewPattern(source Source, tag, mask Tag) Pattern {
	return Pattern{Source: source, Tag: tag & mask, Mask: mask}
}

// Matches reports whether the pattern selects a message.
func (p Pattern) Matches(source Source, tag Tag) bool {
	return tag&p.Mask == p.Tag && (p.Source == source || p.Source == AnySource && source&Private == 0)
}

// From returns the same pattern for another source.
func (p Pattern) From(source Source) Pattern {
	p.Source = source
	return p
}

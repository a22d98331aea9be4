package model

import (
	"fmt"
	"strconv"
	"strings"
)

// Release is a library's release without its patch level. The zero value means none.
type Release int

// NewRelease returns release major.minor.
func NewRelease(major, minor int) Release { return Release(major<<16 | minor) }

// ParseRelease reads "2.1", "2.1.0" or "65".
func ParseRelease(text string) (Release, error) {
	parts := append(strings.Split(strings.TrimSpace(text), "."), "0")
	major, errMajor := strconv.ParseUint(parts[0], 10, 15)
	minor, errMinor := strconv.ParseUint(parts[1], 10, 16)
	if errMajor != nil || errMinor != nil || major == 0 {
		return 0, fmt.Errorf("%q is not a release such as 2.1 or 65", text)
	}
	return NewRelease(int(major), int(minor)), nil
}

// Major returns the 2 of 2.1.
func (r Release) Major() int { return int(r >> 16) }

// Minor returns the 1 of 2.1.
func (r Release) Minor() int { return int(r & 0xffff) }

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major(), r.Minor()) }

// MarshalText writes r as String does.
func (r Release) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads what ParseRelease does.
func (r *Release) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRelease(string(text))
	return err
}

package main

import (
	"net"
	"strconv"
)

// portOf checks a required HOST:PORT flag, and returns its port.
func portOf(flag, address string) (uint16, error) {
	if address == "" {
		return 0, usagef("%s HOST:PORT is missing", flag)
	}
	_, text, err := net.SplitHostPort(address)
	if err != nil {
		return 0, usagef("%s %q is not HOST:PORT, such as 10.0.0.2:7000 or [fd00::2]:7000", flag, address)
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, usagef("%s: the port %q is not a number up to 65535", flag, text)
	}
	return uint16(port), nil
}

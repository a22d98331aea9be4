package main

import (
	"net"
	"slices"
	"strconv"
)

// checkDestinations checks the addresses that a command is to dial, and returns each once.
func checkDestinations(what string, addresses []string) (distinct []string, err error) {
	if len(addresses) == 0 {
		return nil, usagef("%s HOST:PORT is missing", what)
	}
	for _, address := range addresses {
		if port, err := portOf(what, address); err != nil {
			return nil, err
		} else if port == 0 {
			return nil, usagef("%s needs the port that the other side printed, not 0", what)
		}
		if !slices.Contains(distinct, address) {
			distinct = append(distinct, address)
		}
	}
	return distinct, nil
}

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

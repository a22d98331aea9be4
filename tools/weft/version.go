package main

import "runtime/debug"

// buildVersion returns the module's version, which Go stamps from the tag or the commit.
func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

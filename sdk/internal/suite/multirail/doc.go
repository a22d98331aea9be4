// Package multirail holds only tests: of the SDK on several devices at once, and
// of what EFA demands. They run real processes on the emulated EFA device, and on
// tcp between network namespaces of their own.
package multirail

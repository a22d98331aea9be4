// Package table holds all that the generator knows beyond the headers, as data:
// which headers make a package, the exceptions to its rules, and symbol versions.
package table

import (
	"path"
	"slices"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// Library describes one generated package.
type Library struct {
	Name    string // of the manifest
	Project string // whose releases the headers follow
	Dir     string // the package's folder in the module
	Package string
	// Imports is the library whose types these headers use.
	Imports *Library

	// Oldest is the oldest supported release.
	Oldest model.Release
	// Roots are the headers to include. The first one shows that a folder holds the library.
	Roots Patterns
	// Owns are the headers whose declarations are bound, if Roots reach them.
	Owns Patterns
	// Optional headers belong to providers that a build may leave out, so the
	// absence of one does not mean that its names were dropped.
	Optional       Patterns
	SkippedHeaders []Skip
	// Prelude is C that goes before the headers.
	Prelude string

	// Prefixes are cut from C names to make Go names.
	Prefixes []string
	// Skips are public names that stay unbound.
	Skips []Skip
	// Macros give a function-like macro the prototype by which it is bound.
	Macros []Macro
	// Retypes change the Go type of members, parameters and results.
	Retypes []Retype
	// TypedConstants give constants a Go type that C does not; the first match wins.
	TypedConstants []TypedConstant

	// NegatedErrors is set where failure is a negated sys.Errno, and not as rdma-core has it.
	NegatedErrors bool
	// Conventions name the functions whose C type misleads about their result.
	Conventions map[model.Convention]Patterns
	// PostsOn is the handle whose ssize_t functions give a status. Others give a count.
	PostsOn string
	// Releasers return nothing and free what only a loaded library can have made,
	// so they need no error for a missing library.
	Releasers Patterns
	// Borrowers keep no pointer after they return and never call Go, so they get
	// cgo's noescape and nocallback.
	Borrowers Patterns
	// NullableStrings are the string parameters for which NULL has a meaning.
	NullableStrings Patterns
	// Padded are the parameter types that a newer library reads past the end of.
	Padded []string

	// Overview is the manual page of a function that no other page describes.
	Overview string
	// Parameters describes the functions' parameters in their doc comments.
	Parameters Glossary
	// SymbolVersions are the versions to bind functions at.
	SymbolVersions []SymbolVersion
	// InfoSymbols share the layout of fi_info, and are bound together at one of InfoVersions.
	InfoSymbols  []string
	InfoVersions []InfoVersion
}

// Patterns are shell patterns, as [path.Match] has them.
type Patterns []string

// Match reports whether any pattern matches name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		ok, err := path.Match(pattern, name)
		return ok && err == nil
	})
}

// Skip leaves names or headers unbound.
type Skip struct {
	Names  Patterns
	Reason string
}

// SkipReason returns the reason of the first skip that matches name, or "".
func SkipReason(skips []Skip, name string) string {
	for _, skip := range skips {
		if skip.Names.Match(name) {
			return skip.Reason
		}
	}
	return ""
}

// Macro is the C prototype of a function-like macro.
type Macro struct{ Result, Name, Params string }

// Retype replaces the Go type From with To for the given names.
type Retype struct {
	Names    Patterns
	From, To string
}

// TypedConstant gives constants a type. An empty Header matches any.
type TypedConstant struct {
	Header string
	Names  Patterns
	Type   string
}

// SymbolVersion lists the functions whose current ABI has one symbol version.
type SymbolVersion struct {
	Version   string
	Functions []string
}

// InfoVersion is the symbol version of InfoSymbols in a range of releases.
type InfoVersion struct {
	From, Through model.Release
	Version       string
}

// Libraries lists every generated package, each after the one that it imports.
var Libraries = []*Library{Libfabric, Verbs, RDMACM, EFADV}

// SystemTypes maps the C library's types to their mirrors in package sys. They are
// written by hand so that the output does not depend on the host's headers or
// architecture: pthread_mutex_t alone makes eight verbs structs larger on arm64.
var SystemTypes = map[string]string{
	"__be16":                  "Be16",
	"__be32":                  "Be32",
	"__be64":                  "Be64",
	"pthread_cond_t":          "PthreadCond",
	"pthread_mutex_t":         "PthreadMutex",
	"struct iovec":            "Iovec",
	"struct pollfd":           "Pollfd",
	"struct sockaddr":         "Sockaddr",
	"struct sockaddr_in":      "SockaddrIn",
	"struct sockaddr_in6":     "SockaddrIn6",
	"struct sockaddr_storage": "SockaddrStorage",
	"struct timespec":         "Timespec",
	"struct timeval":          "Timeval",
}

// Initialisers are the C library's functions that, given default attributes, zero their first argument.
var Initialisers = Patterns{"pthread_mutex_init", "pthread_cond_init"}

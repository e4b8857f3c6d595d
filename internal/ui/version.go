package ui

import (
	"runtime/debug"
	"strings"
)

// stamp is set by the linker in the builds that the Makefile makes.
var stamp string

// Version names the running build. A commit has one name, whether the Makefile or go install built it: its release
// tag, or else 12 digits of its hash, with +dirty if the checkout had changes. Without git's knowledge it is (devel).
func Version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return shorten(info.Main.Version)
	}
	return "(devel)"
}

// shorten reduces a pseudo-version, such as v0.0.0-20261201120000-0123456789ab, to its commit. The rest depends on
// which tags the clone has fetched.
func shorten(version string) string {
	const hashDigits, timeDigits = 12, 14
	fields := strings.FieldsFunc(version, func(r rune) bool { return r == '-' || r == '.' })
	n := len(fields)
	if n > 4 && len(fields[n-2]) == timeDigits && len(strings.TrimSuffix(fields[n-1], "+dirty")) == hashDigits {
		return fields[n-1]
	}
	return version
}

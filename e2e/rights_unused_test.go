//go:build e2e

package e2e

// keptUnused says why a right stays although no test uses it. Each pattern is a regular expression.
var keptUnused = []struct{ rights, reason string }{}

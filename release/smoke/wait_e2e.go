//go:build e2e

package main

import "time"

// The stand-ins of make e2e act at once, so its build does not sit out the minutes that AWS takes.
func init() { longestSleep = 20 * time.Millisecond }

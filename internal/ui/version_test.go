package ui

import "testing"

func TestOnlyPseudoVersionsAreShortened(t *testing.T) {
	for version, want := range map[string]string{
		"v0.0.0-20261201120000-0123456789ab":         "0123456789ab",
		"v1.2.4-0.20261201120000-0123456789ab+dirty": "0123456789ab+dirty",
		"v1.3.0-rc.1.0.20261201120000-0123456789ab":  "0123456789ab",
		"v1.2.3":       "v1.2.3",
		"v1.2.3+dirty": "v1.2.3+dirty",
		"v1.3.0-rc.1":  "v1.3.0-rc.1",
		"(devel)":      "(devel)",
	} {
		if got := shorten(version); got != want {
			t.Errorf("shorten(%q) = %q, want %q", version, got, want)
		}
	}
}

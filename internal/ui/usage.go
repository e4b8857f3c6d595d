package ui

import (
	"errors"
	"fmt"
)

type usageError struct{ error }

// Usagef returns an error for a request that only the user can put right: running it again cannot help.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// IsUsage reports whether err is, or wraps, an error of Usagef.
func IsUsage(err error) bool {
	_, is := errors.AsType[usageError](err)
	return is
}

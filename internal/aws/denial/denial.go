// Package denial tells a call that AWS refused for want of a right from one that failed otherwise.
package denial

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/smithy-go"
)

// Is reports whether AWS denied a call. Of the services in use, only SNS has a word of its own for that.
func Is(err error) bool {
	refusal, refused := errors.AsType[smithy.APIError](err)
	if !refused {
		return false
	}
	return strings.HasPrefix(refusal.ErrorCode(), "AccessDenied") || refusal.ErrorCode() == "AuthorizationError"
}

// Wrap says what was being done, and names the rights that it needs only if AWS denied it.
func Wrap(err error, doing, rights string) error {
	if Is(err) {
		return fmt.Errorf("%s, which needs %s: %w", doing, rights, err)
	}
	return fmt.Errorf("%s: %w", doing, err)
}

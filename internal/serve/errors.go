package serve

import (
	"fmt"
	"net/http"
)

// Error is a failed request, as DynamoDB reports one.
type Error struct {
	Code    string // such as ValidationException
	Message string // for the caller alone, since it may quote the request
	Status  int    // of HTTP: from 500 on, the request was sound and could not be answered
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

func invalidf(format string, args ...any) *Error {
	return &Error{Code: "ValidationException", Message: fmt.Sprintf(format, args...), Status: http.StatusBadRequest}
}

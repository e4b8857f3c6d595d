package serve

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/query/expression"
)

// Error is a failed request, as DynamoDB reports one.
type Error struct {
	Code    string // such as ValidationException
	Message string // may quote the request, and so is for the caller alone, unless Status is 500 or more
	Status  int    // of HTTP: from 500 on, the request was sound and could not be answered
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

func refusal(code, message string) *Error {
	return &Error{Code: code, Message: message, Status: http.StatusBadRequest}
}

func invalidf(format string, args ...any) *Error {
	return refusal("ValidationException", fmt.Sprintf(format, args...))
}

// violation is DynamoDB's error for a member that breaks a rule of the API's model.
func violation(member, value, rule string) *Error {
	return invalidf("1 validation error detected: Value %s at '%s' failed to satisfy constraint: Member must %s",
		value, member, rule)
}

func missing(member string) *Error { return violation(member, "null", "not be null") }

func internal(message string) *Error {
	return &Error{Code: "InternalServerError", Message: message, Status: http.StatusInternalServerError}
}

func asError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if bad, ok := errors.AsType[expression.Error](err); ok {
		return invalidf("%s", bad)
	}
	if errors.Is(err, archive.ErrIncomplete) {
		return internal(err.Error() + ". Run ttlarchive verify")
	}
	return internal(err.Error())
}

// unreadable is the error for a request that cannot be decoded. To ignore a member could change the answer.
func unreadable(err error) *Error {
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return refusal("SerializationException", "The request is not valid JSON")
	}
	if !errors.Is(err, json.ErrUnknownName) {
		return refusal("SerializationException",
			fmt.Sprintf("The value at %q has the wrong type", semantic.JSONPointer))
	}
	switch name := semantic.JSONPointer.LastToken(); name {
	case "KeyConditions":
		return invalidf("The legacy parameter %s is not served: use KeyConditionExpression", name)
	case "QueryFilter", "ConditionalOperator":
		return invalidf("The legacy parameter %s is not served: use FilterExpression", name)
	case "AttributesToGet":
		return invalidf("The legacy parameter %s is not served: use ProjectionExpression", name)
	default:
		return invalidf("The parameter %q is not served for this operation: leave it out", name)
	}
}

package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// Problem is an object that cannot be used as it is. It is left in place.
type Problem struct {
	URL   string
	Cause error
}

func (p *Problem) Error() string { return fmt.Sprintf("%s: %v", p.URL, p.Cause) }
func (p *Problem) Unwrap() error { return p.Cause }

// MarshalJSON implements json.Marshaler.
func (p *Problem) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]string{"object": p.URL, "problem": p.Cause.Error()})
}

// UnmarshalJSON implements json.Unmarshaler. Of the cause, only the text comes back.
func (p *Problem) UnmarshalJSON(content []byte) error {
	var members map[string]string
	err := json.Unmarshal(content, &members)
	*p = Problem{URL: members["object"], Cause: errors.New(members["problem"])}
	return err
}

// Unreadable returns the Problem for a read that failed with ErrUnreadable, and
// nil for any other outcome.
func Unreadable(url string, err error) *Problem {
	if !errors.Is(err, ErrUnreadable) {
		return nil
	}
	if failed, ok := errors.AsType[*operationError](err); ok {
		err = failed.cause // The Problem gives the URL.
	}
	return &Problem{URL: url, Cause: err}
}

// operationError says what a store was doing, and to which object, when it failed.
type operationError struct {
	verb, url string
	cause     error
}

func (e *operationError) Error() string { return fmt.Sprintf("%s %s: %v", e.verb, e.url, e.cause) }
func (e *operationError) Unwrap() error { return e.cause }

// SortProblems puts problems in the order of their URLs, so that a report does
// not depend on which request came back first.
func SortProblems(problems []*Problem) {
	slices.SortStableFunc(problems, func(a, b *Problem) int { return strings.Compare(a.URL, b.URL) })
}

// Distinct returns problems in order, with each object named once. It is never nil.
func Distinct(problems []*Problem) []*Problem {
	problems = append([]*Problem{}, problems...)
	SortProblems(problems)
	return slices.CompactFunc(problems, func(a, b *Problem) bool { return a.URL == b.URL })
}

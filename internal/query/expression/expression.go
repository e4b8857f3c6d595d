// Package expression reads the expressions of a request to DynamoDB into the tree of package query.
package expression

import (
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Error is the message of a ValidationException, in DynamoDB's words. It may quote the request, so do not log it.
type Error string

func (e Error) Error() string { return string(e) }

// Request is the members of a request that make up its expressions. Nil means that a member was not given.
type Request struct {
	KeyConditionExpression    *string
	FilterExpression          *string
	ProjectionExpression      *string
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues item.Value // a map
}

// Parsed is what the expressions of a request mean. It may be used concurrently.
type Parsed struct {
	Key        KeyCondition
	Filter     Filter
	Projection Projection
}

// Parse reads a request to a table with these keys. Its error is an Error.
func Parse(_ Request, _ format.Keys) (Parsed, error) {
	return Parsed{}, Error("expressions are not supported yet")
}

// KeyCondition picks a partition, and perhaps some of its sort keys. Its constants have the types of the
// table's keys. Their Text is a string as it is, a number as a plain decimal, or a binary in standard base64.
type KeyCondition struct {
	Partition query.Constant
	// Low and High are nil where the range is open. An equal sort key is both.
	Low, High *Bound
	// Prefix is that of begins_with, and excludes Low and High.
	Prefix *query.Constant
}

// Bound is an end of a range of sort keys.
type Bound struct {
	Value    query.Constant
	Included bool
}

// AcceptsSortKey reports whether a value of the sort key meets the condition.
func (k KeyCondition) AcceptsSortKey(item.Value) bool { return true }

// Filter is a FilterExpression. The zero Filter keeps every item.
type Filter struct{}

// Keeps reports whether an item passes.
func (f Filter) Keeps(item.Value) bool { return true }

// Projection is a ProjectionExpression. The zero Projection takes the whole item.
type Projection struct{}

// Append appends the chosen parts of an item as DynamoDB JSON.
func (p Projection) Append(dst []byte, image item.Value) []byte { return image.AppendDynamoDB(dst) }

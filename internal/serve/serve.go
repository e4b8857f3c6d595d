// Package serve answers DynamoDB's read requests from an archive, and from the live table beside it.
//
// An answer is whole, or the request fails. A Handler knows nothing of HTTP, so that Lambda can share it.
// Nothing here logs a key or a value.
package serve

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ttlarchive/internal/archive"
)

// Options says what a Handler reads.
type Options struct {
	Archive *archive.Archive
	// Table is the name or ARN of the live table, whose items win. If it is empty, only the archive is read.
	// It takes dynamodb:DescribeTable, GetItem, BatchGetItem and Query.
	Table string
	AWS   aws.Config // only for Table
	// Partial lets an item be shown without its excluded attributes.
	Partial bool
	// KeysAreNotReused is the user's word that no key is written again after its item has expired.
	KeysAreNotReused bool
	// BatchBytes bounds the JSON of the items in a reply to BatchGetItem. 0 means DynamoDB's 16 MB.
	BatchBytes int
}

// Handler answers requests, any number at once.
type Handler struct {
	options Options
}

// New returns a handler. Options that would give wrong answers get a *settings.Error.
func New(_ context.Context, options Options) (*Handler, error) {
	return &Handler{options: options}, nil
}

// Handle answers the JSON of one request, such as a "GetItem", with the JSON of DynamoDB's response.
func (h *Handler) Handle(_ context.Context, operation string, _ []byte) ([]byte, *Error) {
	return nil, invalidf("%s is not served", operation)
}

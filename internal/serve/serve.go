// Package serve answers DynamoDB's read requests from an archive, and from the live table beside it.
//
// An answer is whole, or the request fails. A Handler knows nothing of HTTP, so that Lambda can share it.
// Nothing here logs a key or a value.
package serve

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/go-json-experiment/json"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
)

// DynamoDB's limits.
const (
	pageBytes  = 1 << 20
	batchBytes = 16 << 20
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
	// BatchBytes bounds the JSON of the items in a reply to BatchGetItem or Query, unless there is only one.
	// 0 means DynamoDB's 16 MB.
	BatchBytes int
}

// Handler answers requests, any number at once.
type Handler struct {
	options Options
	reader  *archive.Reader
	live    liveTable
	keys    atomic.Pointer[format.Keys] // nil until the live table or a data file has told them
	// wasStored means that archive.json has been seen.
	wasStored atomic.Bool
}

// New returns a handler. Options that would give wrong answers get a *settings.Error.
func New(ctx context.Context, options Options) (*Handler, error) {
	options.BatchBytes = cmp.Or(options.BatchBytes, batchBytes)
	h := &Handler{options: options, reader: archive.NewReader(options.Archive)}
	h.wasStored.Store(options.Archive.Manifest.Stored())
	if options.Table == "" {
		return h, nil
	}
	live, _, err := livetable.Open(ctx, options.AWS, options.Table, MaxConcurrent)
	if err != nil {
		return nil, err
	}
	h.live = newLiveTable(live)
	h.keys.Store(&live.Keys)
	if err := h.checkMerge(options.Archive.Manifest); err != nil {
		return nil, err
	}
	return h, h.checkKeys(ctx)
}

// Handle answers the JSON of one request, such as a "GetItem", with the JSON of DynamoDB's response.
func (h *Handler) Handle(ctx context.Context, operation string, request []byte) ([]byte, *Error) {
	switch operation {
	case "GetItem":
		return call(ctx, h.getItem, request)
	case "BatchGetItem":
		return call(ctx, h.batchGetItem, request)
	case "Query":
		return call(ctx, h.query, request)
	case "DescribeTable":
		return call(ctx, h.describeTable, request)
	case "PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems":
		return nil, invalidf("%s is not served, because this endpoint only reads: send writes to DynamoDB", operation)
	case "Scan":
		return nil, invalidf("Scan is not served, because it would read the whole archive: " +
			"use Query, ttlarchive find, or Athena")
	}
	return nil, invalidf("%q is not served: this endpoint answers GetItem, BatchGetItem, Query and DescribeTable",
		operation)
}

func call[Request, Response any](
	ctx context.Context, answer func(context.Context, *Request) (*Response, error), body []byte,
) ([]byte, *Error) {
	request := new(Request)
	if err := json.Unmarshal(body, request, json.RejectUnknownMembers(true)); err != nil {
		return nil, unreadable(err)
	}
	response, err := answer(ctx, request)
	if err != nil {
		return nil, asError(err)
	}
	reply, err := json.Marshal(response)
	if err != nil { // which may quote an item
		return nil, internal("an item cannot be written as JSON: run ttlarchive verify")
	}
	return reply, nil
}

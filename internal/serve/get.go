package serve

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query/expression"
)

// batchLookups is how many keys of one BatchGetItem are looked up in the archive at once.
const batchLookups = 16

// readOptions are the members that GetItem and BatchGetItem share.
type readOptions struct {
	ConsistentRead           bool              `json:",omitzero"`
	ProjectionExpression     *string           `json:",omitzero"`
	ExpressionAttributeNames map[string]string `json:",omitzero"`
}

// lookup is a request for some keys of a table, which has been checked.
type lookup struct {
	schema     format.Keys
	keys       []livetable.Key // none if the archive has no item yet
	projection expression.Projection
	consistent bool
}

func (h *Handler) parseLookup(ctx context.Context, table string, keys []attributes, o readOptions) (*lookup, error) {
	schema, err := h.keysOf(ctx, table)
	if err != nil {
		return nil, err
	}
	parsed, err := expression.Parse(expression.Request{
		ProjectionExpression:     o.ProjectionExpression,
		ExpressionAttributeNames: o.ExpressionAttributeNames,
	}, schema)
	if err != nil {
		return nil, err
	}
	l := &lookup{schema: schema, projection: parsed.Projection, consistent: o.ConsistentRead}
	for _, text := range keys {
		given, err := decode(text)
		switch {
		case err != nil:
			return nil, err
		case given == nil:
			return nil, missing("key")
		case schema.Partition.Name == "":
			continue
		}
		key, err := parseKey(given, schema)
		if err != nil {
			return nil, err
		}
		if slices.Contains(l.keys, key) {
			return nil, invalidf("Provided list of item keys contains duplicates")
		}
		l.keys = append(l.keys, key)
	}
	return l, nil
}

// itemOf returns the chosen parts of a key's live item, or else of its archived one, or nil.
func (h *Handler) itemOf(ctx context.Context, l *lookup, key livetable.Key, live liveItems) (_ attributes, err error) {
	image := live.byKey[key]
	if image == nil {
		image, err = h.archived(ctx, key, l.schema)
	}
	if image == nil {
		return nil, err
	}
	return l.projection.Append(nil, image), nil
}

type getRequest struct {
	TableName              string
	Key                    attributes
	ReturnConsumedCapacity capacityRequest
	readOptions
}

type getResponse struct {
	Item             attributes        `json:",omitzero"`
	ConsumedCapacity *consumedCapacity `json:",omitzero"`
}

func (h *Handler) getItem(ctx context.Context, request *getRequest) (*getResponse, error) {
	if err := request.ReturnConsumedCapacity.check(); err != nil {
		return nil, err
	}
	l, err := h.parseLookup(ctx, request.TableName, []attributes{request.Key}, request.readOptions)
	if err != nil {
		return nil, err
	}
	live, err := h.live.get(ctx, l)
	if err != nil {
		return nil, err
	}
	response := &getResponse{ConsumedCapacity: request.ReturnConsumedCapacity.report(request.TableName, live.units)}
	if len(l.keys) > 0 {
		response.Item, err = h.itemOf(ctx, l, l.keys[0], live)
	}
	return response, err
}

type batchRequest struct {
	RequestItems           map[string]batchKeys
	ReturnConsumedCapacity capacityRequest
}

type batchKeys struct {
	Keys []attributes
	readOptions
}

type batchResponse struct {
	Responses        map[string][]attributes
	UnprocessedKeys  map[string]batchKeys
	ConsumedCapacity []*consumedCapacity `json:",omitzero"`

	bytes int  // of the items
	full  bool // an item did not fit
}

func (r *batchRequest) check() error {
	const atLeastOne = "have length greater than or equal to 1"
	if len(r.RequestItems) == 0 {
		return violation("requestItems", "'{}'", atLeastOne)
	}
	total := 0
	for table, wanted := range r.RequestItems {
		if len(wanted.Keys) == 0 {
			return violation("requestItems."+table+".member.keys", "'[]'", atLeastOne)
		}
		total += len(wanted.Keys)
	}
	if total > livetable.BatchKeys {
		return invalidf("Too many items requested for the BatchGetItem call")
	}
	return r.ReturnConsumedCapacity.check()
}

func (h *Handler) batchGetItem(ctx context.Context, request *batchRequest) (*batchResponse, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	response := &batchResponse{Responses: map[string][]attributes{}, UnprocessedKeys: map[string]batchKeys{}}
	for _, table := range slices.Sorted(maps.Keys(request.RequestItems)) {
		wanted := request.RequestItems[table]
		l, err := h.parseLookup(ctx, table, wanted.Keys, wanted.readOptions)
		if err != nil {
			return nil, err
		}
		live, err := h.live.batchGet(ctx, l)
		if err != nil {
			return nil, err
		}
		response.Responses[table], wanted.Keys, err = h.fillBatch(ctx, response, l, live)
		if err != nil {
			return nil, err
		}
		if len(wanted.Keys) > 0 {
			response.UnprocessedKeys[table] = wanted
		}
		if consumed := request.ReturnConsumedCapacity.report(table, live.units); consumed != nil {
			response.ConsumedCapacity = append(response.ConsumedCapacity, consumed)
		}
	}
	return response, nil
}

// fillBatch returns the items that fit the response, and the keys that are left for another request.
func (h *Handler) fillBatch(
	ctx context.Context, response *batchResponse, l *lookup, live liveItems,
) (items, unprocessed []attributes, _ error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchLookups)
	for _, key := range l.keys {
		mu.Lock()
		// The archive must not answer for a key that the live table has passed over.
		postponed := response.full || live.unprocessed[key]
		if postponed {
			unprocessed = append(unprocessed, keyAttributes(key, l.schema))
		}
		mu.Unlock()
		if postponed {
			continue
		}
		group.Go(func() error {
			found, err := h.itemOf(ctx, l, key, live)
			if found == nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if h.fits(response.bytes, found) {
				response.bytes += len(found)
				items = append(items, found)
			} else {
				response.full = true
				unprocessed = append(unprocessed, keyAttributes(key, l.schema))
			}
			return nil
		})
	}
	err := group.Wait()
	return items, unprocessed, err
}

// fits reports whether a reply has room for another item. The first always fits, so that the caller gets on.
func (h *Handler) fits(used int, next attributes) bool {
	return used == 0 || used+len(next) <= h.options.BatchBytes
}

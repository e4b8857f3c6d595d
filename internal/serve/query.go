package serve

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query/expression"
)

type queryRequest struct {
	TableName                 string
	IndexName                 *string
	KeyConditionExpression    *string
	FilterExpression          *string
	ExpressionAttributeValues attributes
	ExclusiveStartKey         attributes
	Limit                     *int32
	Select                    string
	ScanIndexForward          *bool
	ReturnConsumedCapacity    capacityRequest
	readOptions
}

type queryResponse struct {
	Items            []attributes `json:",omitzero"`
	Count            int
	ScannedCount     int
	LastEvaluatedKey attributes        `json:",omitzero"`
	ConsumedCapacity *consumedCapacity `json:",omitzero"`
}

func (r *queryRequest) check() error {
	switch {
	case r.IndexName != nil:
		return invalidf("Indexes are not served, because the archive finds items only by the table's own key: " +
			"query the index in DynamoDB, or use ttlarchive find or Athena")
	case r.Limit != nil && *r.Limit < 1:
		return violation("limit", fmt.Sprintf("'%d'", *r.Limit), "have value greater than or equal to 1")
	case r.KeyConditionExpression == nil:
		return invalidf("Either the KeyConditions or KeyConditionExpression parameter " +
			"must be specified in the request.")
	}
	projects := r.ProjectionExpression != nil
	switch r.Select {
	case "":
	case "ALL_ATTRIBUTES", "COUNT":
		if projects {
			return invalidf("Cannot specify the ProjectionExpression when choosing to get %s", r.Select)
		}
	case "SPECIFIC_ATTRIBUTES":
		if !projects {
			return invalidf("Must specify the AttributesToGet or ProjectionExpression when choosing to get %s",
				r.Select)
		}
	case "ALL_PROJECTED_ATTRIBUTES":
		return invalidf("ALL_PROJECTED_ATTRIBUTES can be used only when Querying using an IndexName")
	default:
		return violation("select", "'"+r.Select+"'",
			"satisfy enum value set: [SPECIFIC_ATTRIBUTES, COUNT, ALL_ATTRIBUTES, ALL_PROJECTED_ATTRIBUTES]")
	}
	return r.ReturnConsumedCapacity.check()
}

// page is a Query that has been checked.
type page struct {
	*queryRequest
	expression.Parsed
	keys archive.KeyRange
	// finished says that the start key was the only one that the condition allows.
	finished bool
}

func parseQuery(request *queryRequest, schema format.Keys) (*page, error) {
	values, err := decode(request.ExpressionAttributeValues)
	if err != nil {
		return nil, err
	}
	parsed, err := expression.Parse(expression.Request{
		KeyConditionExpression:    request.KeyConditionExpression,
		FilterExpression:          request.FilterExpression,
		ProjectionExpression:      request.ProjectionExpression,
		ExpressionAttributeNames:  request.ExpressionAttributeNames,
		ExpressionAttributeValues: values,
	}, schema)
	if err != nil {
		return nil, err
	}
	condition := parsed.Key
	if err := checkKeyValue(schema.Partition, condition.Partition.Text, partitionKeyBytes); err != nil {
		return nil, err
	}
	p := &page{queryRequest: request, Parsed: parsed}
	p.keys = archive.KeyRange{
		Keys:       schema,
		PK:         []byte(condition.Partition.Text),
		From:       boundOf(condition.Low),
		To:         boundOf(condition.High),
		Descending: request.ScanIndexForward != nil && !*request.ScanIndexForward,
	}
	if condition.Prefix != nil {
		p.keys.Prefix = []byte(condition.Prefix.Text)
	}
	if request.Limit != nil {
		p.keys.Expected = int(*request.Limit)
	}
	return p, p.parseStart()
}

func boundOf(bound *expression.Bound) archive.Bound {
	if bound == nil {
		return archive.Bound{}
	}
	return archive.Bound{Key: []byte(bound.Value.Text), Exclusive: !bound.Included}
}

func (p *page) parseStart() error {
	given, err := decode(p.ExclusiveStartKey)
	if given == nil {
		return err
	}
	sortKey := p.keys.Keys.Sort.Name
	start, err := parseKey(given, p.keys.Keys)
	switch {
	case err != nil:
		return invalidf("The provided starting key is invalid: %s", asError(err).Message)
	case start.PK != string(p.keys.PK):
		return invalidf("The provided starting key is outside query boundaries based on provided conditions")
	case sortKey != "" && !p.Key.AcceptsSortKey(given.Member(sortKey)):
		return invalidf("The provided starting key does not match the range key predicate")
	}
	p.keys.After = []byte(start.SK)
	p.finished = sortKey == "" || p.keys.From.Key != nil && bytes.Equal(p.keys.From.Key, p.keys.To.Key)
	return nil
}

func (h *Handler) query(ctx context.Context, request *queryRequest) (*queryResponse, error) {
	if err := request.check(); err != nil {
		return nil, err
	}
	schema, err := h.keysOf(ctx, request.TableName)
	if err != nil {
		return nil, err
	}
	response := &queryResponse{ConsumedCapacity: request.ReturnConsumedCapacity.report(request.TableName, 0)}
	if request.Select != "COUNT" {
		response.Items = []attributes{}
	}
	if schema.Partition.Name == "" {
		return response, nil
	}
	p, err := parseQuery(request, schema)
	if err != nil || p.finished {
		return response, err
	}
	live, err := h.live.query(ctx, p)
	if err != nil {
		return nil, err
	}
	response.ConsumedCapacity = request.ReturnConsumedCapacity.report(request.TableName, live.units)
	return response, h.fillPage(ctx, response, p, live)
}

// maxHiddenBytes ends a page, even an empty one, after that much of the rows whose keys have no item.
// Otherwise a long run of deleted items would make each try of the same page run out of time.
const maxHiddenBytes = 8 << 20

// fillPage counts the limits before the filter, as DynamoDB does.
func (h *Handler) fillPage(ctx context.Context, response *queryResponse, p *page, live livePage) error {
	var last item.Value
	var scannedBytes, replyBytes, hiddenBytes int
	for next, err := range h.merge(ctx, p.keys, live) {
		if err != nil {
			return err
		}
		image := next.image
		if image == nil {
			hiddenBytes += next.row.Size()
			if hiddenBytes < maxHiddenBytes {
				continue
			}
			key := livetable.Key{PK: string(next.row.PK), SK: string(next.row.SK)}
			response.LastEvaluatedKey = keyAttributes(key, p.keys.Keys)
			return nil
		}
		kept := p.Filter.Keeps(image)
		if kept && p.Select != "COUNT" {
			shown := p.Projection.Append(nil, image)
			if !h.fits(replyBytes, shown) {
				response.endAt(last, p.keys.Keys)
				return nil
			}
			replyBytes += len(shown)
			response.Items = append(response.Items, shown)
		}
		if kept {
			response.Count++
		}
		response.ScannedCount++
		scannedBytes += image.Size()
		last = image
		if scannedBytes >= pageBytes || p.Limit != nil && response.ScannedCount == int(*p.Limit) {
			response.endAt(last, p.keys.Keys)
			return nil
		}
	}
	if live.end != nil {
		response.endAt(live.end, p.keys.Keys)
	}
	return nil
}

func (r *queryResponse) endAt(last item.Value, schema format.Keys) {
	r.LastEvaluatedKey = keyAttributes(livetable.KeyOfItem(last, schema), schema)
}

// entry is a key's item. If it has none, row is the archive's most recent.
type entry struct {
	image item.Value
	row   *format.Row
}

// merge yields a live page's items and the archived ones in order. Of two with one key, it takes the live one.
// It goes no further than the live page, past which an archived item may have a live one that has not been read.
func (h *Handler) merge(ctx context.Context, keys archive.KeyRange, live livePage) iter.Seq2[entry, error] {
	schema := keys.Keys
	if live.end != nil && schema.Sort.Name != "" {
		end := archive.Bound{Key: []byte(livetable.KeyOfItem(live.end, schema).SK)}
		if keys.Descending {
			keys.From = end
		} else {
			keys.To = end
		}
	}
	// compare is negative if the live item comes first.
	compare := func(image item.Value, row *format.Row) int {
		liveKey := archive.SortOrder(schema.Sort.Type, []byte(livetable.KeyOfItem(image, schema).SK))
		order := bytes.Compare(liveKey, archive.SortOrder(schema.Sort.Type, row.SK))
		if keys.Descending {
			return -order
		}
		return order
	}
	return func(yield func(entry, error) bool) {
		waiting := live.items
		for newest, err := range h.reader.Latest(ctx, keys) {
			if err != nil {
				yield(entry{}, err)
				return
			}
			for len(waiting) > 0 && compare(waiting[0], newest.Row) < 0 {
				if !yield(entry{image: waiting[0]}, nil) {
					return
				}
				waiting = waiting[1:]
			}
			var image item.Value
			if len(waiting) > 0 && compare(waiting[0], newest.Row) == 0 {
				image = waiting[0]
				waiting = waiting[1:]
			} else if image, err = h.imageOf(newest); err != nil {
				yield(entry{}, err)
				return
			}
			if !yield(entry{image: image, row: newest.Row}, nil) {
				return
			}
		}
		for _, image := range waiting {
			if !yield(entry{image: image}, nil) {
				return
			}
		}
	}
}

package serve

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query/expression"
)

// The most bytes in a key, and the start of many of DynamoDB's messages.
const (
	partitionKeyBytes = 2048
	sortKeyBytes      = 1024
	invalidValues     = "One or more parameter values were invalid: "
)

// attributes is a map of attributes in DynamoDB JSON.
type attributes = jsontext.Value

// decode returns nil for a member that is absent or null.
func decode(text attributes) (item.Value, error) {
	if text == nil || text.Kind() == 'n' {
		return nil, nil
	}
	image, err := item.ParseDynamoDB(text)
	if err != nil {
		return nil, invalidf(invalidValues+"%v", err)
	}
	return image, nil
}

// parseKey checks a key that a request gives.
func parseKey(given item.Value, keys format.Keys) (livetable.Key, error) {
	partition := given.Member(keys.Partition.Name)
	sort := given.Member(keys.Sort.Name)
	matches := partition.Type() == keys.Partition.Type && sort.Type() == keys.Sort.Type
	for member := range given.Members() {
		name := string(member.Name())
		matches = matches && name != "" && (name == keys.Partition.Name || name == keys.Sort.Name)
	}
	if !matches {
		return livetable.Key{}, invalidf("The provided key element does not match the schema")
	}
	if err := expression.CheckValue(given); err != nil {
		return livetable.Key{}, err
	}
	key := livetable.KeyOfItem(given, keys)
	if err := checkKeyValue(keys.Partition, key.PK, partitionKeyBytes); err != nil || sort == nil {
		return key, err
	}
	return key, checkKeyValue(keys.Sort, key.SK, sortKeyBytes)
}

func checkKeyValue(key format.Key, text string, limit int) error {
	size := len(archive.SortOrder(key.Type, []byte(text)))
	switch {
	case size == 0 && key.Type == item.B:
		return invalidf(invalidValues+
			"The AttributeValue for a key attribute cannot contain an empty binary value. Key: %s", key.Name)
	case size == 0:
		return invalidf(invalidValues+
			"The AttributeValue for a key attribute cannot contain an empty string value. Key: %s", key.Name)
	case size > limit && limit == partitionKeyBytes:
		return invalidf(invalidValues+"Size of hashkey has exceeded the maximum size limit of%d bytes", limit)
	case size > limit:
		return invalidf(invalidValues+
			"Aggregated size of all range keys has exceeded the size limit of %d bytes", limit)
	}
	return nil
}

func keyAttributes(key livetable.Key, keys format.Keys) attributes {
	return key.Item(keys).AppendDynamoDB(nil)
}

// archived returns a key's item in the archive, or nil.
func (h *Handler) archived(ctx context.Context, key livetable.Key, keys format.Keys) (image item.Value, _ error) {
	wanted := archive.KeyRange{Keys: keys, PK: []byte(key.PK), Expected: 1}
	if keys.Sort.Name != "" {
		wanted.From.Key = []byte(key.SK)
		wanted.To = wanted.From
	}
	for newest, err := range h.reader.Latest(ctx, wanted) {
		if err != nil {
			return nil, err
		}
		return h.imageOf(newest)
	}
	return nil, nil
}

// imageOf returns the item that a key's most recent row stands for, or nil if the key has none.
// A row that cannot be shown gets an error that SDKs do not retry.
func (h *Handler) imageOf(newest archive.Newest) (item.Value, error) {
	row := newest.Row
	switch {
	case newest.Doubt != nil:
		return nil, invalidf("An archived item cannot be shown, because %v", newest.Doubt)
	case newest.Gone, format.Reason(row.Reason) == format.ReasonApplication:
		return nil, nil
	case row.Item == nil:
		return nil, invalidf("An archived item cannot be shown, because its stream record had no old image: " +
			"ttlarchive find shows what is known of it")
	case len(row.Excluded) > 0 && !h.options.Partial:
		return nil, invalidf("An archived item lacks attributes that were excluded or redacted: " +
			"to show such items as they are, pass --partial to serve, or give the stack ReaderPartial=on")
	}
	var image item.Item
	if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil {
		return nil, internal("an archived item cannot be decoded: run ttlarchive verify")
	}
	return image.Root(), nil
}

// capacityRequest is the member ReturnConsumedCapacity.
type capacityRequest string

// consumedCapacity is what the live table has charged. The archive takes no units.
type consumedCapacity struct {
	TableName     string
	CapacityUnits float64
	Table         *tableCapacity `json:",omitzero"`
}

type tableCapacity struct{ CapacityUnits float64 }

func (c capacityRequest) check() error {
	switch c {
	case "", "NONE", "TOTAL", "INDEXES":
		return nil
	}
	return violation("returnConsumedCapacity", "'"+string(c)+"'", "satisfy enum value set: [INDEXES, TOTAL, NONE]")
}

// report returns nil if none was asked for.
func (c capacityRequest) report(table string, units float64) *consumedCapacity {
	switch c {
	case "TOTAL":
		return &consumedCapacity{TableName: table, CapacityUnits: units}
	case "INDEXES":
		return &consumedCapacity{TableName: table, CapacityUnits: units, Table: &tableCapacity{units}}
	}
	return nil
}

package serve

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
)

var tableName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{3,255}$`)

// ErrArchiveGone keeps an archive that was emptied, or moved away, from passing for one that has no item yet.
var ErrArchiveGone = errors.New("archive.json is missing, and the whole archive may be: run ttlarchive verify")

// keysOf returns the keys of the table that a request names. They are zero for an archive that has no item yet.
func (h *Handler) keysOf(ctx context.Context, requested string) (format.Keys, error) {
	name := livetable.ParseRef(requested).Name
	if !tableName.MatchString(name) {
		return format.Keys{}, violation("tableName", "'"+requested+"'",
			"have 3 to 255 characters, and satisfy regular expression pattern: [a-zA-Z0-9_.-]+")
	}
	manifest, err := h.reader.Manifest(ctx)
	if err != nil {
		return format.Keys{}, err
	}
	if manifest.Stored() {
		h.wasStored.Store(true)
	} else if h.wasStored.Load() {
		return format.Keys{}, ErrArchiveGone
	}
	served := manifest.Table // an archive that does not know its table answers to any name
	if h.live.Table != nil {
		served = h.live.Name
		if err := h.checkMerge(manifest); err != nil { // a deploy may have changed the settings
			return format.Keys{}, err
		}
	}
	if served = livetable.ParseRef(served).Name; served != "" && served != name {
		return format.Keys{}, refusal("ResourceNotFoundException", "Requested resource not found")
	}
	if known := h.keys.Load(); known != nil {
		return *known, nil
	}
	keys, err := h.archivedKeys(ctx)
	if err == nil && keys.Partition.Name != "" {
		h.keys.Store(&keys)
	}
	return keys, err
}

// archivedKeys returns zero keys only if no row has any, and not because the files that would tell are damaged.
func (h *Handler) archivedKeys(ctx context.Context) (format.Keys, error) {
	keys, err := h.reader.Keys(ctx)
	if err != nil || keys.Partition.Name != "" {
		return keys, err
	}
	found := errors.New("a row has keys")
	err = h.options.Archive.Find(ctx, new(archive.Query), func(row *format.Row) error {
		if row.PK == nil {
			return nil
		}
		keys = row.Layout.Keys
		return found
	})
	if errors.Is(err, found) {
		return keys, nil
	}
	return keys, err
}

// checkKeys refuses a live table under whose keys no archived item would be found.
func (h *Handler) checkKeys(ctx context.Context) error {
	archived, err := h.reader.Keys(ctx)
	if err != nil || archived.Partition.Name == "" || archived == h.live.Keys {
		return err
	}
	return settings.PartitionKey.Errorf("the table %q has the key %s, but the archived items have %s: "+
		"name the archive's own table", h.live.Name, h.live.Keys.Describe(), archived.Describe())
}

// checkMerge refuses to show an archive beside the live table if that could show an item that should not be there.
func (h *Handler) checkMerge(manifest *archive.Manifest) error {
	own := livetable.ParseRef(manifest.Table).Name
	if own != "" && own != livetable.ParseRef(h.live.Name).Name {
		return fmt.Errorf("the archive holds the items of the table %q, and not those of %q: name its own table",
			own, h.live.Name)
	}
	if h.options.KeysAreNotReused {
		return nil
	}
	s, err := manifest.Parse()
	if err != nil {
		return err
	}
	const risk = "so an item that expired, was written again and was then deleted would come back. " +
		"If no key is written again after it has expired, pass --keys-are-not-reused, " +
		"or give the stack ReaderKeysAreNotReused=on. Otherwise, the live table can be read only beside " +
		"an archive that has kept every delete from its first row on"
	if s.Deletes != settings.DeletesAll {
		return settings.DeletesField.Errorf("it is not all, %s", risk)
	}
	if field := s.TestingMoreThan(h.live.Keys.Partition.Name, h.live.Keys.Sort.Name); field != nil {
		return field.Errorf("it tests more than keys, and can drop an application's delete, %s", risk)
	}
	if manifest.MissedDeletes {
		return settings.DeletesField.Errorf("some rows were archived under settings that kept other deletes, %s", risk)
	}
	return nil
}

type describeRequest struct{ TableName string }

// describeResponse leaves out indexes, sizes and capacity, since none of the live table's hold here.
type describeResponse struct {
	Table struct {
		TableName            string
		TableStatus          string
		KeySchema            []keyElement
		AttributeDefinitions []attributeDefinition
	}
}

type keyElement struct{ AttributeName, KeyType string }

type attributeDefinition struct{ AttributeName, AttributeType string }

func (h *Handler) describeTable(ctx context.Context, request *describeRequest) (*describeResponse, error) {
	keys, err := h.keysOf(ctx, request.TableName)
	if err != nil {
		return nil, err
	}
	response := new(describeResponse)
	table := &response.Table
	table.TableName = livetable.ParseRef(request.TableName).Name
	table.TableStatus = "ACTIVE"
	add := func(key format.Key, role string) {
		if key.Name != "" {
			table.KeySchema = append(table.KeySchema, keyElement{key.Name, role})
			table.AttributeDefinitions = append(table.AttributeDefinitions,
				attributeDefinition{key.Name, key.Type.String()})
		}
	}
	add(keys.Partition, "HASH")
	add(keys.Sort, "RANGE")
	return response, nil
}

package ledger

import (
	"context"
	"maps"
	"slices"

	"ttlarchive/internal/format"
)

// Part is the files that must exist in one month, as they were at one time.
type Part struct {
	// Revision changes with every write to the part.
	Revision int64
	Files    []File // by name
}

// PartKeys returns the keys of all the parts.
func (l *Ledger) PartKeys(ctx context.Context) ([]string, error) {
	_, keys, err := l.findParts(ctx, format.Days{})
	return keys, err
}

// ReadPart returns a part as it is stored now.
func (l *Ledger) ReadPart(ctx context.Context, key string) (Part, error) {
	content, err := l.get(ctx, key)
	if err != nil {
		return Part{}, err
	}
	m, err := l.decodeMonth(key, content, new(root))
	if err != nil {
		return Part{}, err
	}
	part := Part{Revision: m.Revision}
	for _, day := range slices.Sorted(maps.Keys(m.Days)) {
		part.Files = append(part.Files, m.Days[day].Files...)
	}
	return part, nil
}

// MonthTags returns, by the key of each part, a text that changes whenever the part does. It reads none.
func (l *Ledger) MonthTags(ctx context.Context) (map[string]string, error) {
	tags := map[string]string{}
	for object, err := range l.store.List(ctx, monthPrefix) {
		if err != nil {
			return nil, err
		}
		tags[object.Key] = object.Tag
	}
	return tags, nil
}

package archive

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// The causes for which a key's most recent row may not hold its most recent item.
var (
	ErrImportInDoubt = errors.New("its last row was imported, and another row of the key may hold a newer item")
	ErrQuarantined   = errors.New("a later deletion of its key is in quarantine: run ttlarchive replay")
)

// Reader answers many lookups by key, for as long as a process lives. It may be used concurrently,
// and does nothing between calls.
type Reader struct {
	archive *Archive
}

// NewReader returns a reader of an archive, which need not exist yet. It reads nothing.
func NewReader(a *Archive) *Reader { return &Reader{archive: a} }

// Manifest returns archive.json as it was at most five seconds ago. The caller must not change it.
func (r *Reader) Manifest(ctx context.Context) (*Manifest, error) {
	return LoadManifest(ctx, r.archive.store)
}

// Keys returns the names and types of the keys that the data files have. They are zero if no file says.
func (r *Reader) Keys(ctx context.Context) (format.Keys, error) {
	layout, err := storedLayout(ctx, r.archive.store)
	if layout == nil {
		return format.Keys{}, err
	}
	return layout.Keys, err
}

// Newest is the most recent row of a key, whatever its Reason. It may lack its Item, or have Excluded attributes.
type Newest struct {
	// Row is the caller's to keep, but not to change.
	Row *format.Row
	// Doubt, if set, is ErrImportInDoubt or ErrQuarantined. Only the row's keys can then be relied on.
	Doubt error
}

// Latest yields the most recent row of each key in a range, in DynamoDB's order. The caller may stop early.
// An error is the last that it yields. That is ErrIncomplete, with a *store.Problem, if a file is missing or damaged.
func (r *Reader) Latest(ctx context.Context, keys KeyRange) iter.Seq2[Newest, error] {
	return func(yield func(Newest, error) bool) {
		q := new(Query)
		q.Keys([]query.Key{{PK: string(keys.PK)}})
		wanted := keys.span()
		var found []Newest
		err := r.archive.Latest(ctx, q, func(row *format.Row, inDoubt bool) error {
			if bytes.Equal(row.PK, keys.PK) && wanted.has(keys.order(row.SK)) {
				newest := Newest{Row: row.Clone()}
				if inDoubt {
					newest.Doubt = ErrImportInDoubt
				}
				found = append(found, newest)
			}
			return nil
		})
		if err != nil {
			yield(Newest{}, err)
			return
		}
		slices.SortFunc(found, func(a, b Newest) int { return bytes.Compare(keys.order(a.Row.SK), keys.order(b.Row.SK)) })
		if keys.Descending {
			slices.Reverse(found)
		}
		for _, newest := range found {
			if !yield(newest, nil) {
				return
			}
		}
	}
}

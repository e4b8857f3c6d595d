package suggest

import (
	"cmp"
	"context"
	"errors"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

var (
	errNoItems = errors.New("there are no deleted items with old images to learn from")
	errNoKinds = errors.New("no item has that key, or a value short enough to name a kind: group them another way")
)

// addItem is shown each old image, with the names of the attributes that have columns already.
type addItem func(image item.Value, keys format.Keys, ttlAttribute string)

// ForRecords proposes typed columns for the records that read passes to
// visit. The keys and the TTL attribute are left out, since they have columns already.
func ForRecords(read func(visit func(*stream.Record)) error) (Result, error) {
	var survey Survey
	if err := addRecords(read, addTo(&survey)); err != nil {
		return Result{}, err
	}
	return resultOf(&survey, nil)
}

// ForArchive is ForRecords for the rows of some days. It skips the
// files that cannot be read, and tells the reporter of each.
func ForArchive(ctx context.Context, a *archive.Archive, days format.Days) (Result, error) {
	var survey Survey
	if err := addRows(ctx, a, days, addTo(&survey)); err != nil {
		return Result{}, err
	}
	return resultOf(&survey, a.Manifest.Columns)
}

// KindsOfRecords is ForRecords for each kind of item.
func KindsOfRecords(by Grouping, read func(visit func(*stream.Record)) error) (KindsResult, error) {
	kinds := Kinds{By: by}
	if err := addRecords(read, kinds.Add); err != nil {
		return KindsResult{}, err
	}
	return kindsOf(&kinds)
}

// KindsOfArchive is ForArchive for each kind of item.
func KindsOfArchive(ctx context.Context, by Grouping, a *archive.Archive, days format.Days) (KindsResult, error) {
	kinds := Kinds{By: by}
	if err := addRows(ctx, a, days, kinds.Add); err != nil {
		return KindsResult{}, err
	}
	return kindsOf(&kinds)
}

func addTo(survey *Survey) addItem {
	return func(image item.Value, keys format.Keys, ttlAttribute string) {
		survey.Add(image, keys.Partition.Name, keys.Sort.Name, ttlAttribute)
	}
}

func addRecords(read func(visit func(*stream.Record)) error, add addItem) error {
	defaults, err := settings.Parse(settings.Text{})
	if err != nil {
		return err
	}
	builder := ingest.NewBuilder(defaults)
	return read(func(record *stream.Record) {
		keys := builder.Identify(record).Layout.Keys
		add(record.OldImage.Root(), keys, defaults.Text.TTLAttribute)
	})
}

func addRows(ctx context.Context, a *archive.Archive, days format.Days, add addItem) error {
	var image item.Item
	ttlAttribute := cmp.Or(a.Manifest.Settings.TTLAttribute, settings.TTLAttribute.Default)
	q := &archive.Query{Selector: query.Selector{Days: days}, SkipDamaged: true}
	return a.Find(ctx, q, func(row *format.Row) error {
		if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil {
			return err
		}
		add(image.Root(), row.Layout.Keys, ttlAttribute)
		return nil
	})
}

func kindsOf(kinds *Kinds) (KindsResult, error) {
	result := kinds.Result()
	if result.Items == 0 {
		return result, errNoItems
	}
	if len(result.Kinds) == 0 {
		return result, errNoKinds
	}
	return result, nil
}

func resultOf(survey *Survey, declared format.Columns) (Result, error) {
	result := survey.Result(declared)
	if result.Items == 0 {
		return result, errNoItems
	}
	return result, nil
}

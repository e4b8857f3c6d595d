package maintain

import (
	"context"
	"maps"
	"slices"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Expired counts what retention has deleted.
type Expired struct{ Days, Objects int }

// Retain deletes the data and quarantine of each day that ended at least days
// days before today. It goes by dt, and not by an object's age, which compaction
// resets. Undated rows are spared.
//
// If archive.json and days disagree, the larger value counts, and 0 means for ever.
func Retain(ctx context.Context, a *archive.Archive, days int, today format.Day) (Expired, error) {
	var deleted Expired
	if days == 0 {
		return deleted, nil
	}
	expired, err := listUpTo(ctx, a, today.LastExpired(days))
	if err != nil {
		return deleted, err
	}
	for _, day := range slices.Sorted(maps.Keys(expired)) {
		objects, err := a.Expire(ctx, day, expired[day], days, today)
		if err != nil {
			return deleted, err
		}
		if objects > 0 {
			deleted.Days++
			deleted.Objects += objects
		}
	}
	return deleted, nil
}

// listUpTo returns the data files and quarantine objects of each day up to last.
func listUpTo(ctx context.Context, a *archive.Archive, last format.Day) (map[format.Day][]store.Object, error) {
	listing, err := a.List(ctx, format.Days{To: &last})
	if err != nil {
		return nil, err
	}
	objects := map[format.Day][]store.Object{}
	for _, file := range listing.Files() {
		objects[file.Day] = append(objects[file.Day], file.Object)
	}
	for object, err := range a.Store().List(ctx, format.QuarantinePrefix) {
		if err != nil {
			return nil, err
		}
		day, ours := format.ParseQuarantineKey(object.Key)
		if ours && day > last {
			break // days are listed in order
		}
		if ours {
			objects[day] = append(objects[day], object)
		}
	}
	return objects, nil
}
